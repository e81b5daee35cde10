package app

import (
	"cmp"
	"context"
	"crypto/hmac"
	"fmt"
	"io"
	"iter"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/db"
)

// JobFiles is a folder as one attempt reaches it, with no further permission.
type JobFiles struct {
	s       *App
	attempt lifecycle.AttemptID
	folder  db.Folder
	// staged is true if what the attempt writes appears only with its ending. A project's folder
	// stands in for a bucket, where each file appears as it is written.
	staged bool
}

// JobFiles returns the folder of an attempt's batch.
func (s *App) JobFiles(attempt lifecycle.AttemptID) JobFiles {
	return JobFiles{s: s, attempt: attempt, folder: db.BatchFolder(attempt.BatchID), staged: true}
}

// ProjectFiles returns the folder of an attempt's project.
func (s *App) ProjectFiles(ctx context.Context, attempt lifecycle.AttemptID) (JobFiles, error) {
	var owner db.Owner
	err := Persist(ctx, func() (err error) { owner, err = s.db.Owner(ctx, attempt.BatchID); return err })
	return JobFiles{s: s, attempt: attempt, folder: db.ProjectFolder(owner.ProjectID)}, err
}

// A token starts with its kind, which says whether writes are staged, and then has these claims.
const (
	directTokenKind   = "attempt"
	stagedTokenKind   = "staging"
	tokenClaimsFormat = ".%d.%d.%d.%d.%d."
)

func (f JobFiles) tokenFormat() string {
	if f.staged {
		return stagedTokenKind + tokenClaimsFormat
	}
	return directTokenKind + tokenClaimsFormat
}

// Token implements executor.Files.
func (f JobFiles) Token() string {
	claims := fmt.Sprintf(f.tokenFormat(), f.attempt.BatchID, f.attempt.JobID, f.attempt.Instance, f.attempt.Number, f.folder)
	return claims + deriveToken(f.s.attemptKey, claims)
}

// FilesOfToken returns the files that gave out a token, for as long as their attempt runs.
func (s *App) FilesOfToken(ctx context.Context, token string) (executor.Files, error) {
	f := JobFiles{s: s, staged: strings.HasPrefix(token, stagedTokenKind)}
	_, _ = fmt.Sscanf(token, f.tokenFormat(), &f.attempt.BatchID, &f.attempt.JobID, &f.attempt.Instance, &f.attempt.Number, &f.folder)
	if hmac.Equal([]byte(token), []byte(f.Token())) {
		if running, err := s.db.Running(ctx, f.attempt); running || err != nil {
			return f, err
		}
	}
	return nil, batch.Errorf(batch.CodeUnauthenticated, "the token is not that of a running attempt")
}

func (f JobFiles) entry(ctx context.Context, path string) (db.Entry, error) {
	var entry *db.Entry
	err := Persist(ctx, func() (err error) {
		entry, err = f.s.db.File(ctx, f.folder, path)
		return err
	})
	if err != nil {
		return db.Entry{}, err
	}
	if entry == nil {
		return db.Entry{}, executor.ErrNoFile
	}
	return *entry, nil
}

// Stat implements executor.Files.
func (f JobFiles) Stat(ctx context.Context, path string) (executor.File, error) {
	entry, err := f.entry(ctx, path)
	return executor.File(entry.FileInfo), err
}

// Open implements executor.Files.
func (f JobFiles) Open(ctx context.Context, path string) (io.ReadCloser, error) {
	entry, err := f.entry(ctx, path)
	if err != nil {
		return nil, err
	}
	if !entry.IsRegular() {
		return nil, executor.ErrNoFile
	}
	return io.NopCloser(Content{f.s, entry.Chunks, Persist}.Reader(ctx, 0)), nil
}

// List implements executor.Files.
func (f JobFiles) List(ctx context.Context, folder string) iter.Seq2[executor.File, error] {
	const pageSize = 1000
	folder = cmp.Or(folder, ".")
	return func(yield func(executor.File, error) bool) {
		for after, more := "", true; more; {
			var page []db.Entry
			err := Persist(ctx, func() (err error) {
				page, more, err = f.s.db.Files(ctx, f.folder, folder, after, pageSize)
				return err
			})
			if err != nil {
				yield(executor.File{}, err)
				return
			}
			for _, entry := range page {
				after = entry.Path
				if !yield(executor.File(entry.FileInfo), nil) {
					return
				}
			}
		}
	}
}

// Put implements executor.Files.
func (f JobFiles) Put(ctx context.Context, file executor.File, content io.Reader) error {
	entry, err := f.s.storeContent(ctx, file, content, Persist)
	if err != nil {
		return err
	}
	return Persist(ctx, func() error {
		if f.staged {
			return f.s.db.StageFile(ctx, f.attempt, entry, f.s.oldestUpload())
		}
		return f.s.db.PutFile(ctx, f.folder, entry, f.s.oldestUpload())
	})
}

// Delete removes the file at a path, and all files under it.
func (f JobFiles) Delete(ctx context.Context, path string) error {
	if err := checkPath(path); err != nil {
		return err
	}
	return Persist(ctx, func() error { return f.s.db.DeleteFiles(ctx, f.folder, path) })
}
