package attemptio

import (
	"bytes"
	"context"
	"io"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/rules/filecopy"
	"example.com/sheaf/batch/rules/units"
	"example.com/sheaf/db"
)

// maxLinkBytes is the longest text that a link can have on Linux.
const maxLinkBytes = 4095

// CheckPath refuses a path that no stored file can have.
func CheckPath(path string) error {
	if err := filecopy.CheckFilePath(path); err != nil {
		return batch.Errorf(batch.CodeInvalid, "%v", err)
	}
	return nil
}

// FileTooLarge returns the error for a file above the limit.
func (s *Store) FileTooLarge() error {
	limit := s.config.FileBytes
	return batch.Errorf(batch.CodeTooLarge,
		"the file is larger than the limit of %d bytes (%s)", limit, units.FormatBytes(limit))
}

// PutFile writes or replaces a file for a request, all or nothing. A step that fails is not tried
// again. An error from content is returned as it is.
func (s *Store) PutFile(ctx context.Context, in db.Folder, file executor.File, content io.Reader) (db.Entry, error) {
	entry, err := s.putContent(ctx, file, content, tryOnce)
	if err != nil {
		return db.Entry{}, err
	}
	return entry, s.db.PutFile(ctx, in, entry, s.oldestUpload())
}

// oldestUpload is the earliest time at which a file may have been begun. The sweeper may have
// deleted the objects of an older one.
func (s *Store) oldestUpload() time.Time {
	return s.db.Now().Add(-s.SweepAge() / 2)
}

// putContent writes a file's objects, and returns the entry that is to point at them.
func (s *Store) putContent(
	ctx context.Context, file executor.File, content io.Reader, retry retrier,
) (db.Entry, error) {
	if err := checkFile(file); err != nil {
		return db.Entry{}, err
	}
	chunks := []db.Chunk{{Written: s.db.Now()}}
	if file.IsRegular() {
		var err error
		chunks, err = s.putChunks(ctx, content, retry)
		if err != nil {
			s.dropChunks(ctx, chunks)
			return db.Entry{}, err
		}
	}
	last := chunks[len(chunks)-1]
	file.Size = last.Start + last.Size
	written := last.Written.UTC().Truncate(time.Millisecond)
	return db.Entry{FileInfo: db.FileInfo(file), Chunks: chunks, Written: written}, nil
}

func checkFile(file executor.File) error {
	if err := CheckPath(file.Path); err != nil {
		return err
	}
	if file.Path == "." {
		return batch.Errorf(batch.CodeInvalid, "a file needs a path")
	}
	if len(file.Link) > maxLinkBytes {
		return batch.Errorf(batch.CodeInvalid, "the link is longer than the limit of %d bytes", maxLinkBytes)
	}
	return nil
}

// putChunks returns at least one chunk. If it fails, it returns those that it may have written.
func (s *Store) putChunks(ctx context.Context, content io.Reader, retry retrier) ([]db.Chunk, error) {
	var chunks []db.Chunk
	var buffer bytes.Buffer
	for start := int64(0); ; start += FileChunkBytes {
		buffer.Reset()
		size, err := buffer.ReadFrom(io.LimitReader(content, FileChunkBytes))
		switch {
		case err != nil:
			return chunks, err
		case start+size > s.config.FileBytes:
			return chunks, s.FileTooLarge()
		case size == 0 && start > 0:
			return chunks, nil
		}
		var chunk db.Chunk
		err = retry(ctx, func() (err error) {
			chunk, err = s.putChunk(ctx, start, buffer.Bytes())
			return err
		})
		chunks = append(chunks, chunk)
		if err != nil || size < FileChunkBytes {
			return chunks, err
		}
	}
}
