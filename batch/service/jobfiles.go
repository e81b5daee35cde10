package service

import (
	"context"
	"crypto/hmac"
	"fmt"
	"io"
	"iter"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/db"
)

// JobFiles is a folder as one attempt reaches it, with no further permission.
type JobFiles struct {
	s       *Service
	attempt executor.ID
	folder  db.Folder
}

// JobFiles returns the folder of an attempt's batch.
func (s *Service) JobFiles(attempt executor.ID) JobFiles {
	return JobFiles{s, attempt, db.BatchFolder(attempt.BatchID)}
}

// ProjectFiles returns the folder of an attempt's project.
func (s *Service) ProjectFiles(ctx context.Context, attempt executor.ID) (JobFiles, error) {
	var owner db.Owner
	err := Persist(ctx, func() (err error) { owner, err = s.db.Owner(ctx, attempt.BatchID); return err })
	return JobFiles{s, attempt, db.ProjectFolder(owner.ProjectID)}, err
}

const attemptTokenFormat = "attempt.%d.%d.%d.%d.%d."

// Token implements executor.Files.
func (f JobFiles) Token() string {
	claims := fmt.Sprintf(attemptTokenFormat, f.attempt.BatchID, f.attempt.JobID, f.attempt.Instance, f.attempt.Number, f.folder)
	return claims + deriveToken(f.s.attemptKey, claims)
}

// FilesOfToken returns the files that gave out a token, for as long as their attempt runs.
func (s *Service) FilesOfToken(ctx context.Context, token string) (executor.Files, error) {
	f := JobFiles{s: s}
	_, _ = fmt.Sscanf(token, attemptTokenFormat, &f.attempt.BatchID, &f.attempt.JobID, &f.attempt.Instance, &f.attempt.Number, &f.folder)
	if hmac.Equal([]byte(token), []byte(f.Token())) {
		if running, err := s.db.Running(ctx, f.attempt); running || err != nil {
			return f, err
		}
	}
	return nil, batch.Errorf(batch.CodeUnauthenticated, "the token is not that of a running attempt")
}

// Open implements executor.Files.
func (f JobFiles) Open(ctx context.Context, path string) (_ io.ReadCloser, file executor.File, err error) {
	var parts []db.Part
	file.Path = path
	err = Persist(ctx, func() (err error) { parts, file.Executable, err = f.s.db.File(ctx, f.folder, path); return err })
	if err == nil && len(parts) == 0 {
		err = executor.ErrNoFile
	}
	if err != nil {
		return nil, file, err
	}
	return io.NopCloser(Content{f.s, parts, Persist}.Reader(ctx, 0)), file, nil
}

// List implements executor.Files.
func (f JobFiles) List(ctx context.Context, folder string) iter.Seq2[executor.File, error] {
	return func(yield func(executor.File, error) bool) {
		for after, more := "", true; more; {
			var page []batch.File
			if err := Persist(ctx, func() (err error) { page, more, err = f.s.db.Files(ctx, f.folder, folder, after, 1000); return err }); err != nil {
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

// Put implements executor.Files.
func (f JobFiles) Put(ctx context.Context, file executor.File, content io.Reader) error {
	_, err := f.s.putFile(ctx, f.folder, batch.File{Path: file.Path, Executable: file.Executable}, content, Persist)
	return err
}

// Delete removes the file at a path, and all files under it.
func (f JobFiles) Delete(ctx context.Context, path string) error {
	if err := checkPath(path); err != nil {
		return err
	}
	return Persist(ctx, func() error { return f.s.db.DeleteFiles(ctx, f.folder, path) })
}
