// Package transfertest gives tests a batch's folder in memory.
package transfertest

import (
	"context"
	"io"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"

	"example.com/sheaf/batch/executor"
)

// Files is an executor.Files, keyed by path. What is put shows at once.
type Files map[string]File

// File is what Files holds. It has no modification time, so that tests can compare it.
type File struct {
	Content    string
	Executable bool
	IsFolder   bool
	Link       string
}

// mu guards every Files, since a map cannot hold a lock of its own.
var mu sync.Mutex

func (f Files) get(path string) (File, error) {
	mu.Lock()
	defer mu.Unlock()
	file, ok := f[path]
	if !ok {
		return file, executor.ErrNoFile
	}
	return file, nil
}

// Stat implements executor.Files.
func (f Files) Stat(_ context.Context, path string) (executor.File, error) {
	file, err := f.get(path)
	return executor.File{
		Path:       path,
		Size:       int64(len(file.Content)),
		Executable: file.Executable,
		IsFolder:   file.IsFolder,
		Link:       file.Link,
	}, err
}

// Open implements executor.Files.
func (f Files) Open(_ context.Context, path string) (io.ReadCloser, error) {
	file, err := f.get(path)
	return io.NopCloser(strings.NewReader(file.Content)), err
}

// List implements executor.Files.
func (f Files) List(ctx context.Context, folder string) iter.Seq2[executor.File, error] {
	return func(yield func(executor.File, error) bool) {
		mu.Lock()
		paths := slices.Sorted(maps.Keys(f))
		mu.Unlock()
		for _, path := range paths {
			inside := folder == "" || strings.HasPrefix(path, folder+"/")
			if inside && !yield(f.Stat(ctx, path)) {
				return
			}
		}
	}
}

// Put implements executor.Files.
func (f Files) Put(_ context.Context, file executor.File, content io.Reader) error {
	data, err := io.ReadAll(content)
	if err != nil {
		return err
	}
	mu.Lock()
	defer mu.Unlock()
	f[file.Path] = File{Content: string(data), Executable: file.Executable, IsFolder: file.IsFolder, Link: file.Link}
	return nil
}

// Token implements executor.Files. No other process can reach these files.
func (Files) Token() string { return "" }
