package transfer

import (
	"context"
	"errors"
	"io"
	"iter"
	"strconv"
	"strings"
	"time"

	"cloud.google.com/go/storage"
	"google.golang.org/api/iterator"

	"example.com/sheaf/batch/executor"
)

// An object's metadata holds what a file has besides its content, under the keys that gsutil and
// Cloud Storage FUSE use. As for those, an empty folder is an empty object whose name ends in a slash.
const (
	modifiedKey = "goog-reserved-file-mtime" // in seconds
	modeKey     = "goog-reserved-posix-mode" // in octal
	linkKey     = "gcsfuse_symlink_target"
)

type bucket struct {
	handle *storage.BucketHandle
	// contentOnly neither writes nor reads metadata.
	contentOnly bool
}

func (b bucket) fileOf(object *storage.ObjectAttrs) executor.File {
	file := executor.File{Path: object.Name, Size: object.Size, IsFolder: strings.HasSuffix(object.Name, "/")}
	if b.contentOnly || file.IsFolder {
		return file
	}
	file.Link = object.Metadata[linkKey]
	if mode, err := strconv.ParseUint(object.Metadata[modeKey], 8, 32); err == nil {
		file.Executable = mode&0o100 != 0
	}
	if seconds, err := strconv.ParseInt(object.Metadata[modifiedKey], 10, 64); err == nil {
		file.Modified = time.Unix(seconds, 0)
	}
	return file
}

func (b bucket) metadataOf(file executor.File) map[string]string {
	metadata := map[string]string{}
	if file.Executable && !b.contentOnly {
		metadata[modeKey] = "755"
	}
	if !file.Modified.IsZero() {
		metadata[modifiedKey] = strconv.FormatInt(file.Modified.Unix(), 10)
	}
	if file.Link != "" {
		metadata[linkKey] = file.Link
	}
	return metadata
}

func (b bucket) Stat(ctx context.Context, name string) (executor.File, error) {
	object, err := b.handle.Object(name).Attrs(ctx)
	if errors.Is(err, storage.ErrObjectNotExist) {
		return executor.File{}, executor.ErrNoFile
	}
	if err != nil {
		return executor.File{}, err
	}
	return b.fileOf(object), nil
}

func (b bucket) Open(ctx context.Context, name string) (io.ReadCloser, error) {
	return b.handle.Object(name).NewReader(ctx)
}

func (b bucket) List(ctx context.Context, folder string) iter.Seq2[executor.File, error] {
	query := &storage.Query{Projection: storage.ProjectionNoACL}
	if folder != "" {
		query.Prefix = folder + "/"
	}
	return func(yield func(executor.File, error) bool) {
		objects := b.handle.Objects(ctx, query)
		for {
			object, err := objects.Next()
			if err != nil {
				if !errors.Is(err, iterator.Done) {
					yield(executor.File{}, err)
				}
				return
			}
			if !yield(b.fileOf(object), nil) {
				return
			}
		}
	}
}

func (b bucket) Put(ctx context.Context, file executor.File, content io.Reader) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	name := file.Path
	if file.IsFolder {
		name += "/"
	}
	w := b.handle.Object(name).NewWriter(ctx)
	w.ChunkSize = int(min(file.Size+1, maxChunk))
	w.Metadata = b.metadataOf(file)
	if _, err := io.Copy(w, content); err != nil {
		cancel() // or Close would publish a part of the file
		w.Close()
		return err
	}
	return w.Close()
}
