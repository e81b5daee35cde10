package server

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/validate"
	"example.com/sheaf/batch/server/internal/housekeeping"
	"example.com/sheaf/specstore/diskspace"
)

// maxUnaskedRebuildBytes is the most rows that a purge copies without --rebuild, since no server can write meanwhile.
const maxUnaskedRebuildBytes = 128 << 20

// PurgeOptions are what the flags of `sheaf admin purge` say.
type PurgeOptions struct {
	// OlderThan and Project may be empty.
	OlderThan, Project string
	DryRun, Rebuild    bool
}

// Purge deletes from the store what has been deleted or overwritten, says which backups that spoils, and shrinks a
// SQLite database.
func (a *Admin) Purge(ctx context.Context, flags PurgeOptions) error {
	if err := validate.Retention(batch.Duration(flags.OlderThan)); err != nil {
		return fmt.Errorf("--older-than: %w", err)
	}
	olderThan, err := batch.Duration(flags.OlderThan).ParseOr(0)
	if err != nil {
		return fmt.Errorf("--older-than: %w", err)
	}
	options := housekeeping.PurgeOptions{OlderThan: olderThan, DryRun: flags.DryRun}
	if flags.Project != "" {
		options.ProjectID, _, err = a.storage.db.ProjectID(ctx, flags.Project)
		if err != nil {
			return err
		}
		if options.ProjectID == 0 {
			return fmt.Errorf("--project: there is no project %s", batch.Quote(flags.Project))
		}
	}
	// In the wrong store every object would seem to be gone, and the database would forget them.
	if err := a.app.ClaimStore(ctx, false); err != nil {
		return fmt.Errorf("%w; check --store", err)
	}
	housekeeper := housekeeping.New(a.storage.db, a.app.Store(), housekeeping.DefaultConfig(), slog.Default())
	purged, err := housekeeper.Purge(ctx, options)
	if err == nil || purged.Objects+purged.Unrecorded > 0 {
		a.reportPurge(purged, flags.DryRun)
	}
	if err != nil {
		return err
	}
	return a.shrinkDatabase(ctx, flags)
}

func (a *Admin) reportPurge(purged housekeeping.Purged, dryRun bool) {
	verb, spoils := "Purged", "This spoils"
	if dryRun {
		verb, spoils = "Would purge", "That would spoil"
	}
	fmt.Fprintf(a.out, "%s %s, with %s of files and logs.\n",
		verb, english.Plural(int(purged.Objects), "deleted object", ""), sizeText(purged.Bytes))
	if purged.Objects == 0 {
		fmt.Fprintf(a.out, "%s no backup.\n", spoils)
	} else {
		// The end is rounded up, so that the range covers all of the last second.
		until := purged.SpoilsUntil.Add(time.Second)
		fmt.Fprintf(a.out, "%s the database backups taken from %s to %s, unless they have their own copy of the store.\n",
			spoils, purged.SpoilsFrom.UTC().Format(time.RFC3339), until.UTC().Format(time.RFC3339))
	}
	if purged.Unrecorded > 0 {
		fmt.Fprintf(a.out, "%s %s that the database never recorded. "+
			"If it was restored from a backup, the backups taken after that one may need them.\n",
			verb, english.Plural(int(purged.Unrecorded), "object", ""))
	}
	if purged.BatchesLeft > 0 {
		fmt.Fprintf(a.out, "Not counted: %s, whose rows are still there. "+
			"A purge would remove them too, and might spoil any backup up to now.\n",
			english.Plural(purged.BatchesLeft, "deleted batch", "deleted batches"))
	}
}

// shrinkDatabase does nothing for MySQL.
func (a *Admin) shrinkDatabase(ctx context.Context, flags PurgeOptions) error {
	database := a.storage.db
	if database.Dir() == "" {
		return nil
	}
	use, err := database.FileUse(ctx)
	if err != nil {
		return err
	}
	shrink := database.Shrink
	if flags.Rebuild || !use.ShrinksInSteps {
		obstacle := whyNoRebuild(database.Dir(), use.Live, flags.Rebuild)
		switch {
		case obstacle == "":
			shrink = database.Rebuild
		case use.ShrinksInSteps:
			fmt.Fprintf(a.out, "The database cannot be rebuilt now. %s\n", obstacle)
		default:
			fmt.Fprintf(a.out, "The database has %s unused, and must be rebuilt once before it can shrink. %s\n",
				sizeText(use.Unused), obstacle)
			return nil
		}
	}
	if flags.DryRun {
		fmt.Fprintf(a.out, "Would shrink the database by %s.\n", sizeText(use.Unused))
		return nil
	}
	if err := shrink(ctx); err != nil {
		return fmt.Errorf("shrinking the database: %w", err)
	}
	fmt.Fprintf(a.out, "Shrank the database by %s.\n", sizeText(use.Unused))
	return nil
}

// whyNoRebuild returns "" if a database with so many bytes of rows may be rebuilt now.
func whyNoRebuild(dir string, liveBytes int64, asked bool) string {
	// The rows are copied to a temporary file, which may be on the same disk, and from there to the write-ahead log.
	needed := 2 * liveBytes
	space, err := diskspace.Measure(dir, 0)
	switch {
	case err == nil && space.Free < needed:
		return fmt.Sprintf("That needs %s of free space, and there is %s.", sizeText(needed), sizeText(space.Free))
	case liveBytes > maxUnaskedRebuildBytes && !asked:
		return fmt.Sprintf("That copies %s, and no server can write meanwhile; add --rebuild to do it.", sizeText(liveBytes))
	}
	return ""
}

func sizeText(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
