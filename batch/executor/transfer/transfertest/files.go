// Package transfertest gives tests a batch's folder in memory.
package transfertest

import (
	"context"
	"io"
	"iter"
	"maps"
	"slices"
	"strings"

	"example.com/sheaf/batch/executor"
)

// Files is an executor.Files for one goroutine at a time, keyed by path.
type Files map[string]File

// File is what Files holds.
type File struct {
	Content    string
	Executable bool
}

// Open implements executor.Files.
func (f Files) Open(_ context.Context, path string) (io.ReadCloser, executor.File, error) {
	file, ok := f[path]
	if !ok {
		return nil, executor.File{}, executor.ErrNoFile
	}
	return io.NopCloser(strings.NewReader(file.Content)), executor.File{Path: path, Executable: file.Executable}, nil
}

// List implements executor.Files.
func (f Files) List(_ context.Context, folder string) iter.Seq2[executor.File, error] {
	return func(yield func(executor.File, error) bool) {
		for _, path := range slices.Sorted(maps.Keys(f)) {
			inside := folder == "" || strings.HasPrefix(path, folder+"/")
			if inside && !yield(executor.File{Path: path, Executable: f[path].Executable}, nil) {
				return
			}
		}
	}
}

// Put implements executor.Files.
func (f Files) Put(_ context.Context, file executor.File, content io.Reader) error {
	data, err := io.ReadAll(content)
	if err == nil {
		f[file.Path] = File{string(data), file.Executable}
	}
	return err
}

// Token implements executor.Files. No other process can reach these files.
func (Files) Token() string { return "" }
