package db

import (
	"context"
	"time"

	"example.com/sheaf/batch"
)

// Part is a stretch of a file or a log.
type Part struct {
	Start, Size int64
	Checksum    uint32
	Written     time.Time
	Object      string
	// Bytes is set, in place of Object, for the tail of a log.
	Bytes []byte
}

const partColumns = "start, size, checksum, object_name"

func partFields(p *Part) args { return args{&p.Start, &p.Size, &p.Checksum, &p.Object} }

func newPartRows() *valueRows {
	return &valueRows{table: "file_parts", columns: "batch_id, kind, path, executable, written_at, " + partColumns}
}

func (r *valueRows) addPart(batchID int64, kind partKind, path string, p Part, executable bool) *valueRows {
	return r.add(batchID, kind, path, executable, p.Written.UnixMilli(), p.Start, p.Size, int64(p.Checksum), p.Object)
}

// Folder is whose files are meant. It is stored in file_parts.batch_id.
type Folder int64

// BatchFolder is a batch's files, which go when the batch does.
func BatchFolder(batchID int64) Folder { return Folder(batchID) }

// ProjectFolder is the files that a project's batches share.
func ProjectFolder(projectID int64) Folder { return Folder(-projectID) }

func (t *tx) lockFolder(f Folder) (err error) {
	if f > 0 {
		_, err = t.batch(int64(f), exclusive)
	} else {
		_, err = t.one("SELECT 1 FROM projects WHERE id = ?"+t.lockClause(exclusive), args{-f}, new(int))
	}
	return err
}

// dropFiles needs the folder's lock.
func (t *tx) dropFiles(f Folder, paths ...string) error {
	files, values := "file_parts WHERE batch_id = ? AND kind = ? AND path IN ("+repeated("?", len(paths))+")", append(args{f, filePart}, anys(paths)...)
	old, err := column[string](t, "SELECT object_name FROM "+files, values...)
	if err != nil || len(old) == 0 {
		return err
	}
	return firstError(func() error { return t.releaseObjects(old) }, func() error { return t.exec("DELETE FROM "+files, values...) })
}

// DeleteFiles removes the file at a path and the files under it, some at a time.
func (d *DB) DeleteFiles(ctx context.Context, f Folder, path string) error {
	for {
		files, more, err := d.Files(ctx, f, path, "", 500)
		if err != nil {
			return err
		}
		paths := []string{path}
		for _, file := range files {
			paths = append(paths, file.Path)
		}
		err = d.write(ctx, func(t *tx) error {
			return firstError(func() error { return t.lockFolder(f) }, func() error { return t.dropFiles(f, paths...) })
		})
		if err != nil || !more {
			return err
		}
	}
}

// PutFile makes parts, of which there is at least one, the file in place of any other at the path.
// It refuses a part written before notBefore, which the sweeper may have taken.
func (d *DB) PutFile(ctx context.Context, f Folder, path string, executable bool, parts []Part, notBefore time.Time) error {
	if parts[0].Written.Before(notBefore) {
		return batch.Errorf(batch.CodeUnavailable, "the upload took longer than half the backup window, and was not kept")
	}
	return d.write(ctx, func(t *tx) error {
		rows := newPartRows()
		for _, p := range parts {
			rows.addPart(int64(f), filePart, path, p, executable)
		}
		return firstError(
			func() error { return t.lockFolder(f) },
			func() error { return t.dropFiles(f, path) },
			func() error { return t.insertAll(rows, "") })
	})
}

// File returns a file's parts in order, or none if there is no such file.
func (d *DB) File(ctx context.Context, f Folder, path string) (parts []Part, executable bool, err error) {
	err = d.read(ctx, func(t *tx) error {
		parts, err = collect(t, "SELECT "+partColumns+", executable FROM file_parts WHERE batch_id = ? AND kind = ? AND path = ? ORDER BY start",
			args{f, filePart, path}, func(p *Part) args { return append(partFields(p), &executable) })
		return err
	})
	return parts, executable, err
}

// Files lists the files under a folder, "." for all, whose paths come after the given one.
func (d *DB) Files(ctx context.Context, owner Folder, folder, after string, limit int) (_ []batch.File, more bool, err error) {
	page := pager[batch.File]{limit: limit, entries: []batch.File{}}
	within, values := "", args{owner, filePart, after}
	if folder != "." {
		within, values = " AND path > ? AND path < ?", append(values, folder+"/", folder+"0") // '0' follows '/'
	}
	err = d.read(ctx, func(t *tx) error {
		var f batch.File
		var writtenAt int64
		return t.each("SELECT path, SUM(size), MAX(executable), MAX(written_at) FROM file_parts WHERE batch_id = ? AND kind = ? AND path > ?"+within+
			" GROUP BY path ORDER BY path LIMIT ?", append(values, limit+1), args{&f.Path, &f.Size, &f.Executable, &writtenAt}, func() error {
			f.WrittenAt = timeOf(writtenAt)
			return page.add(f, len(f.Path))
		})
	})
	return page.entries, page.more, err
}
