package service

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"time"

	"example.com/sheaf/batch"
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

// Folder names the files of a batch or, if Project is set, those that a project's batches share.
type Folder struct {
	BatchID int64
	Project string
}

func (f Folder) String() string {
	if f.Project != "" {
		return "the project " + batch.Quote(f.Project)
	}
	return fmt.Sprint("batch ", f.BatchID)
}

// folder checks access. Any member may write to a project's folder, and only its owner to a batch's.
func (s *Service) folder(ctx context.Context, c *Caller, f Folder, write bool) (_ db.Folder, err error) {
	switch {
	case f.Project != "":
		p, err := s.project(ctx, c, f.Project)
		if err == nil && p.ProjectID == 0 {
			err = noProject(f.Project)
		}
		return db.ProjectFolder(p.ProjectID), err
	case write:
		_, err = s.asOwner(ctx, c, f.BatchID)
	default:
		_, err = s.asMember(ctx, c, f.BatchID)
	}
	return db.BatchFolder(f.BatchID), err
}

// DeleteFiles removes the file at a path, and all files under it.
func (s *Service) DeleteFiles(ctx context.Context, c *Caller, in Folder, path string) error {
	folder, err := s.folder(ctx, c, in, true)
	if err = cmp.Or(err, checkPath(path)); err != nil {
		return err
	}
	if path == "." {
		return batch.Errorf(batch.CodeInvalid, "name the file or folder to delete")
	}
	return s.db.DeleteFiles(ctx, folder, path)
}

// PutFile writes or replaces a file, all or nothing. An error from content is returned as it is.
func (s *Service) PutFile(ctx context.Context, c *Caller, in Folder, file batch.File, content io.Reader) (batch.File, error) {
	folder, err := s.folder(ctx, c, in, true)
	if err != nil {
		return file, err
	}
	return s.putFile(ctx, folder, file, content, tryOnce)
}

// FileTooLarge is the error for a file above the limit.
func (s *Service) FileTooLarge() error {
	limit := s.config.Limits.FileBytes
	return batch.Errorf(batch.CodeTooLarge, "the file is larger than the limit of %d bytes (%s)", limit, batch.FormatBytes(limit))
}

func (s *Service) putFile(ctx context.Context, folder db.Folder, file batch.File, content io.Reader, try retrier) (_ batch.File, err error) {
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
		return s.db.PutFile(ctx, folder, file.Path, file.Executable, parts, s.db.Now().Add(-s.sweepAge()/2))
	})
}

// File returns a file's content, or nil if there is no file at the path.
func (s *Service) File(ctx context.Context, c *Caller, in Folder, path string) (*Content, error) {
	folder, err := s.folder(ctx, c, in, false)
	if err = cmp.Or(err, checkPath(path)); err != nil {
		return nil, err
	}
	parts, _, err := s.db.File(ctx, folder, path)
	if err != nil || len(parts) == 0 {
		return nil, err
	}
	return &Content{s, parts, tryOnce}, nil
}

// Files lists the files at any depth under a folder, "." for all. A folder exists only
// while a file is in it.
func (s *Service) Files(ctx context.Context, c *Caller, in Folder, folder, cursor string, limit int) (page batch.FilePage, err error) {
	owner, err := s.folder(ctx, c, in, false)
	if err != nil {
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
	if page.Files, more, err = s.db.Files(ctx, owner, folder, string(after), limit); more {
		page.Next = new(base64.RawURLEncoding.EncodeToString([]byte(page.Files[len(page.Files)-1].Path)))
	}
	if err == nil && len(page.Files) == 0 && folder != "." && cursor == "" {
		err = batch.Errorf(batch.CodeNotFound, "%s has no file or folder %s", in, batch.Quote(folder))
	}
	return page, err
}
