package app

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"io"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/rules/filecopy"
	"example.com/sheaf/batch/server/internal/attemptio"
	"example.com/sheaf/db"
)

// TransferBytes is the memory that one upload or download needs.
const TransferBytes = attemptio.FileChunkBytes

// Content is the bytes of a file or a log, or of its end.
type Content = attemptio.Content

// FileTooLarge is the error for a file above the limit.
func (s *App) FileTooLarge() error { return s.store.FileTooLarge() }

// FilesOfToken authenticates a running attempt, and returns the files that it may reach.
func (s *App) FilesOfToken(ctx context.Context, token string) (executor.Files, error) {
	return s.store.FilesOfToken(ctx, token)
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
func (s *App) folder(ctx context.Context, c *Caller, f Folder, write bool) (_ db.Folder, err error) {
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
func (s *App) DeleteFiles(ctx context.Context, c *Caller, in Folder, path string) error {
	folder, err := s.folder(ctx, c, in, true)
	err = cmp.Or(err, attemptio.CheckPath(path))
	if err != nil {
		return err
	}
	if path == "." {
		return batch.Errorf(batch.CodeInvalid, "name the file or folder to delete")
	}
	return s.db.DeleteFiles(ctx, folder, path)
}

// PutFile writes or replaces a file, all or nothing. An error from content is returned as it is.
func (s *App) PutFile(ctx context.Context, c *Caller, in Folder, file batch.File, content io.Reader) (batch.File, error) {
	folder, err := s.folder(ctx, c, in, true)
	if err != nil {
		return file, err
	}
	entry, err := s.store.PutFile(ctx, folder, executor.File{Path: file.Path, Executable: file.Executable}, content)
	if err != nil {
		return file, err
	}
	return fileReply(entry), nil
}

func fileReply(e db.Entry) batch.File {
	file := batch.File{Path: e.Path, Size: e.Size, Executable: e.Executable, WrittenAt: e.Written}
	if !e.Modified.IsZero() {
		file.ModifiedAt = &e.Modified
	}
	return file
}

// File returns a file's content, or nil if there is no file at the path.
func (s *App) File(ctx context.Context, c *Caller, in Folder, path string) (*Content, error) {
	folder, err := s.folder(ctx, c, in, false)
	err = cmp.Or(err, attemptio.CheckPath(path))
	if err != nil {
		return nil, err
	}
	entry, err := s.db.File(ctx, folder, path)
	if err != nil || entry == nil || !entry.IsRegular() {
		return nil, err
	}
	return new(s.store.Content(entry.Chunks)), nil
}

// Files lists the files at any depth under a folder, "." for all. A folder exists only
// while a file is in it, unless a job left it empty.
func (s *App) Files(ctx context.Context, c *Caller, in Folder, folder, cursor string, limit int) (page batch.FilePage, err error) {
	owner, err := s.folder(ctx, c, in, false)
	if err != nil {
		return page, err
	}
	after, err := base64.RawURLEncoding.DecodeString(cursor)
	if err != nil || cursor != "" && filecopy.CheckFilePath(string(after)) != nil {
		return page, batch.Errorf(batch.CodeInvalid, "the cursor %s is not the next of an earlier page", batch.Quote(cursor))
	}
	if err := attemptio.CheckPath(folder); err != nil {
		return page, err
	}
	entries, more, err := s.db.Files(ctx, owner, folder, string(after), limit)
	if err != nil {
		return page, err
	}
	if len(entries) == 0 && folder != "." && cursor == "" {
		itself, err := s.db.File(ctx, owner, folder)
		if err == nil && (itself == nil || !itself.IsFolder) {
			err = batch.Errorf(batch.CodeNotFound, "%s has no file or folder %s", in, batch.Quote(folder))
		}
		return filePage(nil), err
	}
	page = filePage(entries)
	if more {
		page.Next = new(base64.RawURLEncoding.EncodeToString([]byte(entries[len(entries)-1].Path)))
	}
	return page, nil
}

func filePage(entries []db.Entry) batch.FilePage {
	page := batch.FilePage{Files: []batch.File{}}
	for _, e := range entries {
		switch {
		case e.IsFolder:
			page.Folders = append(page.Folders, e.Path)
		case e.Link != "":
			page.Links = append(page.Links, batch.Link{Path: e.Path, Target: e.Link})
		default:
			page.Files = append(page.Files, fileReply(e))
		}
	}
	return page
}
