package executor

import (
	"context"
	"errors"
	"io"
	"iter"
	"time"
)

// ErrNoFile means that a batch has no file at a path.
var ErrNoFile = errors.New("no such file")

// File describes one of a batch's files. It may also be a folder that a job left empty, or a link.
type File struct {
	Path       string
	Size       int64
	Executable bool
	// Modified is the modification time that the file had in the job that wrote it, or is zero.
	Modified time.Time
	IsFolder bool
	// Link is the text of a symbolic link.
	Link string
}

// IsRegular reports whether the file has content.
func (f File) IsRegular() bool { return !f.IsFolder && f.Link == "" }

// Files is a batch's own folder, batch://. Paths are relative, with slashes, and clean. Its
// methods wait out a passing fault of the store or the database, so an error is final. It is safe
// for concurrent use.
type Files interface {
	// Stat returns ErrNoFile if nothing is stored at the path itself, though files may be under it.
	Stat(ctx context.Context, path string) (File, error)
	// Open returns a regular file's content, or ErrNoFile.
	Open(ctx context.Context, path string) (io.ReadCloser, error)
	// List yields the files at any depth under a folder, with their whole paths.
	List(ctx context.Context, folder string) iter.Seq2[File, error]
	// Put adds one of the attempt's outputs, all or nothing. No job sees it unless the attempt ends
	// with Result.OutputsCopied. It fails if an unrelated job writes that path too.
	Put(ctx context.Context, file File, content io.Reader) error
	// Token lets another process reach the same files, through any server, while the attempt runs.
	Token() string
}
