package service

import (
	"bytes"
	"context"
	"encoding/base64"
	"io"
	"iter"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/db"
)

// TransferBytes is the memory that one upload or download needs.
const TransferBytes = filePartBytes

func checkPath(path string) error {
	if err := batch.CheckFilePath(path); err != nil {
		return batch.Errorf(batch.CodeInvalid, "%v", err)
	}
	return nil
}

// PutFile writes or replaces one of a batch's files, all or nothing. An error from content is returned as it is.
func (s *Service) PutFile(ctx context.Context, c *Caller, batchID int64, file batch.File, content io.Reader) (batch.File, error) {
	if _, err := s.asOwner(ctx, c, batchID); err != nil {
		return file, err
	}
	return s.putFile(ctx, batchID, file, content, tryOnce)
}

// FileTooLarge is the error for a file above the limit.
func (s *Service) FileTooLarge() error {
	limit := s.config.Limits.FileBytes
	return batch.Errorf(batch.CodeTooLarge, "the file is larger than the limit of %d bytes (%s)", limit, batch.FormatBytes(limit))
}

func (s *Service) putFile(ctx context.Context, batchID int64, file batch.File, content io.Reader, try retrier) (_ batch.File, err error) {
	if err := checkPath(file.Path); err != nil {
		return file, err
	}
	if file.Path == "." {
		return file, batch.Errorf(batch.CodeInvalid, "a file needs a path")
	}
	var parts []db.Part
	var buffer bytes.Buffer
	for file.Size = 0; len(parts) == 0 || buffer.Len() == filePartBytes; file.Size += int64(buffer.Len()) {
		buffer.Reset()
		if _, err = buffer.ReadFrom(io.LimitReader(content, filePartBytes)); err == nil && file.Size+int64(buffer.Len()) > s.config.Limits.FileBytes {
			err = s.FileTooLarge()
		}
		if err == nil && (buffer.Len() > 0 || len(parts) == 0) {
			var part db.Part
			err = try(ctx, func() (err error) { part, err = s.putPart(ctx, file.Size, buffer.Bytes()); return err })
			parts = append(parts, part)
		}
		if err != nil {
			for _, part := range parts {
				s.dropObject(ctx, part.Object)
			}
			return file, err
		}
	}
	file.WrittenAt = parts[len(parts)-1].Written.UTC().Truncate(time.Millisecond)
	return file, try(ctx, func() error {
		return s.db.PutFile(ctx, batchID, file.Path, file.Executable, parts, s.db.Now().Add(-s.sweepAge()/2))
	})
}

// File returns the content of one of a batch's files, or nil if there is no file at the path.
func (s *Service) File(ctx context.Context, c *Caller, batchID int64, path string) (*Content, error) {
	if _, err := s.asMember(ctx, c, batchID); err != nil {
		return nil, err
	}
	if err := checkPath(path); err != nil {
		return nil, err
	}
	parts, _, err := s.db.File(ctx, batchID, path)
	if err != nil || len(parts) == 0 {
		return nil, err
	}
	return &Content{s, parts, tryOnce}, nil
}

// Files lists the files at any depth under a folder of a batch, "." for all. A folder exists only
// while a file is in it.
func (s *Service) Files(ctx context.Context, c *Caller, batchID int64, folder, cursor string, limit int) (page batch.FilePage, err error) {
	if _, err := s.asMember(ctx, c, batchID); err != nil {
		return page, err
	}
	after, err := base64.RawURLEncoding.DecodeString(cursor)
	if err != nil || cursor != "" && batch.CheckFilePath(string(after)) != nil {
		return page, batch.Errorf(batch.CodeInvalid, "the cursor %s is not the next of an earlier page", batch.Quote(cursor))
	}
	if err := checkPath(folder); err != nil {
		return page, err
	}
	var more bool
	if page.Files, more, err = s.db.Files(ctx, batchID, folder, string(after), limit); more {
		page.Next = new(base64.RawURLEncoding.EncodeToString([]byte(page.Files[len(page.Files)-1].Path)))
	}
	if err == nil && len(page.Files) == 0 && folder != "." && cursor == "" {
		err = batch.Errorf(batch.CodeNotFound, "batch %d has no file or folder %s", batchID, batch.Quote(folder))
	}
	return page, err
}

// JobFiles returns a batch's folder for its own jobs, which need no further permission.
func (s *Service) JobFiles(batchID int64) executor.Files { return jobFiles{s, batchID} }

type jobFiles struct {
	s       *Service
	batchID int64
}

func (f jobFiles) Open(ctx context.Context, path string) (_ io.ReadCloser, file executor.File, err error) {
	var parts []db.Part
	file.Path = path
	err = Persist(ctx, func() (err error) { parts, file.Executable, err = f.s.db.File(ctx, f.batchID, path); return err })
	if err == nil && len(parts) == 0 {
		err = executor.ErrNoFile
	}
	if err != nil {
		return nil, file, err
	}
	return io.NopCloser(Content{f.s, parts, Persist}.Reader(ctx, 0)), file, nil
}

func (f jobFiles) List(ctx context.Context, folder string) iter.Seq2[executor.File, error] {
	return func(yield func(executor.File, error) bool) {
		for after, more := "", true; more; {
			var page []batch.File
			if err := Persist(ctx, func() (err error) { page, more, err = f.s.db.Files(ctx, f.batchID, folder, after, 1000); return err }); err != nil {
				yield(executor.File{}, err)
				return
			}
			for _, file := range page {
				if after = file.Path; !yield(executor.File{Path: file.Path, Executable: file.Executable}, nil) {
					return
				}
			}
		}
	}
}

func (f jobFiles) Put(ctx context.Context, file executor.File, content io.Reader) error {
	_, err := f.s.putFile(ctx, f.batchID, batch.File{Path: file.Path, Executable: file.Executable}, content, Persist)
	return err
}
