package transfer

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/rules/glob"
)

// download is one file, empty folder or link to make in scratch.
type download struct {
	input Copy
	// from is the location of the input, which may be a folder above the file.
	from location
	file executor.File
	to   string
	// isNamed is true if the input names this one file, and not a folder or a pattern that has it.
	isNamed bool
}

func (d download) url() string { return d.from.prefix + d.file.Path }

// Inputs copies the plan's inputs into scratch, and stops at the first that fails.
func (c *Copier) Inputs(ctx context.Context) error {
	downloads, err := c.findInputs(ctx)
	if err != nil {
		return err
	}
	fillModifiedTimes(downloads, time.Now())
	size := func(i int) int64 { return downloads[i].file.Size }
	err = inParallel(ctx, len(downloads), size, func(ctx context.Context, i int) error {
		err := c.cfg.Retry(ctx, func() error { return c.download(ctx, downloads[i]) })
		return downloads[i].wrapError(err)
	})
	if err != nil {
		return err
	}
	// Links come last, so that nothing is written through one.
	for _, d := range downloads {
		if d.file.Link != "" {
			if err := c.scratch.root.Symlink(d.file.Link, d.to); err != nil {
				return d.wrapError(err)
			}
		}
	}
	return nil
}

// wrapError adds which file an error is about. It returns nil for nil.
func (d download) wrapError(err error) error {
	if err == nil {
		return nil
	}
	return d.input.wrapError("input", fmt.Errorf("%q: %w", d.file.Path, err))
}

func (c *Copier) findInputs(ctx context.Context) ([]download, error) {
	inputs := c.cfg.Plan.Inputs
	found := make([][]download, len(inputs))
	noSize := func(int) int64 { return 0 }
	err := inParallel(ctx, len(inputs), noSize, func(ctx context.Context, i int) error {
		err := c.cfg.Retry(ctx, func() (err error) {
			found[i], err = c.findInput(ctx, inputs[i])
			return err
		})
		if err == nil || (inputs[i].Optional && isMissing(err)) {
			return nil
		}
		return inputs[i].wrapError("input", err)
	})
	if err != nil {
		return nil, err
	}

	return c.distinctDownloads(slices.Concat(found...))
}

// distinctDownloads refuses two files with one target, of which the job would silently get only one.
// The exception is a file that is named to take the place of one in an earlier folder.
func (c *Copier) distinctDownloads(all []download) ([]download, error) {
	var downloads []download
	indexOfTarget := map[string]int{}
	for _, d := range all {
		i, isRepeat := indexOfTarget[d.to]
		if !isRepeat {
			indexOfTarget[d.to] = len(downloads)
			downloads = append(downloads, d)
			continue
		}
		earlier := downloads[i]
		isSame := earlier.url() == d.url() || (earlier.file.IsFolder && d.file.IsFolder)
		overrides := d.isNamed && !earlier.isNamed && !strings.HasSuffix(d.input.To, "/")
		if !isSame && !overrides && !c.cfg.Plan.ContentOnly {
			return nil, fmt.Errorf("the inputs %q and %q both go to %q; give each a place of its own",
				earlier.url(), d.url(), d.to)
		}
		downloads[i] = d
	}
	return downloads, nil
}

// findInput takes "from" for a file, or else a folder, or else a pattern. So a name that happens to
// hold a wildcard means what it says.
func (c *Copier) findInput(ctx context.Context, input Copy) ([]download, error) {
	to, err := scratchName(input.To)
	if err != nil {
		return nil, err
	}
	from, err := c.locate(ctx, input.From)
	if err != nil {
		return nil, err
	}
	var entry executor.File
	if !isFolder(from.name) {
		entry, err = from.store.Stat(ctx, from.name)
		if err == nil && !entry.IsFolder {
			target := fileTarget(input.To, to, from.name)
			return []download{{input: input, from: from, file: entry, to: target, isNamed: true}}, nil
		}
		if err != nil && !errors.Is(err, executor.ErrNoFile) {
			return nil, err
		}
	}

	downloads, err := listFolder(ctx, input, from, to, func(string) bool { return true })
	if err != nil {
		return nil, err
	}
	switch {
	case len(downloads) > 0:
		return downloads, nil
	case entry.IsFolder:
		return []download{{input: input, from: from, file: entry, to: to}}, nil
	case input.Pattern != "":
		return c.findMatchingInputs(ctx, input, to)
	default:
		return nil, errNoSuchFile
	}
}

func (c *Copier) findMatchingInputs(ctx context.Context, input Copy, to string) ([]download, error) {
	pattern, err := glob.Parse(input.Pattern)
	if err != nil {
		return nil, fmt.Errorf("%w, and %w", errNoSuchFile, err)
	}
	base, err := c.locate(ctx, pattern.Base)
	if err != nil {
		return nil, err
	}
	downloads, err := listFolder(ctx, input, base, to, func(name string) bool {
		selected, _ := pattern.Match(name)
		return selected
	})
	if err != nil {
		return nil, err
	}
	if len(downloads) == 0 {
		return nil, errNoMatch
	}
	return downloads, nil
}

// listFolder returns the entries under a folder whose names are wanted, each with its target under to.
func listFolder(
	ctx context.Context, input Copy, from location, to string, wanted func(name string) bool,
) ([]download, error) {
	folder := strings.TrimSuffix(from.name, "/")
	prefix := folderPrefix(folder)
	var downloads []download
	for file, err := range from.store.List(ctx, folder) {
		if err != nil {
			return nil, err
		}
		name, inside := strings.CutPrefix(file.Path, prefix)
		if !wanted(name) {
			continue
		}
		if !inside || hasDotDot(name) {
			return nil, fmt.Errorf("%q: the name leads out of its folder", file.Path)
		}
		downloads = append(downloads, download{input: input, from: from, file: file, to: path.Join(to, name)})
	}
	return downloads, nil
}

// fillModifiedTimes gives the files that have no modification time, such as uploaded ones, one that is no
// later than any other input's. Tools compare these times, as samtools does an index's with its
// data's, and the order in which copies happen to end must not decide that.
func fillModifiedTimes(downloads []download, now time.Time) {
	earliest := now.Add(-time.Second) // so that a change by the job always gives another time
	for _, d := range downloads {
		if modified := d.file.Modified; !modified.IsZero() && modified.Before(earliest) {
			earliest = modified
		}
	}
	for i := range downloads {
		if file := &downloads[i].file; file.Modified.IsZero() {
			file.Modified = earliest
		}
	}
}

func (c *Copier) download(ctx context.Context, d download) error {
	if d.file.IsFolder {
		return c.scratch.mkdirAll(d.to)
	}
	if err := c.scratch.mkdirAll(path.Dir(d.to)); err != nil {
		return err
	}
	if d.file.Link != "" {
		return nil // Inputs makes the links at the end.
	}
	content, err := d.from.store.Open(ctx, d.file.Path)
	if err != nil {
		return err
	}
	defer content.Close()
	return c.scratch.write(d.to, contextReader{ctx, content}, d.file)
}
