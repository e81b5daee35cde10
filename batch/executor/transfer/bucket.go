package transfer

import (
	"context"
	"errors"
	"io"
	"iter"
	"strconv"
	"strings"
	"time"

	"example.com/sheaf/batch/executor"
	"example.com/sheaf/specstore/gcs"
)

// An object's metadata holds what a file has besides its content, under the keys that gsutil and
// Cloud Storage FUSE use. As for those, an empty folder is an empty object whose name ends in a slash.
const (
	modifiedKey = "goog-reserved-file-mtime" // in seconds
	modeKey     = "goog-reserved-posix-mode" // in octal
	linkKey     = "gcsfuse_symlink_target"
)

// bucket shows the objects of a GCS bucket as files.
type bucket struct {
	objects gcs.Bucket
	// contentOnly neither writes nor reads metadata.
	contentOnly bool
}

func (b bucket) fileOf(object gcs.Object) executor.File {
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
	object, err := b.objects.Stat(ctx, name)
	if errors.Is(err, gcs.ErrNoObject) {
		return executor.File{}, executor.ErrNoFile
	}
	if err != nil {
		return executor.File{}, err
	}
	return b.fileOf(object), nil
}

func (b bucket) Open(ctx context.Context, name string) (io.ReadCloser, error) {
	return b.objects.Open(ctx, name)
}

func (b bucket) List(ctx context.Context, folder string) iter.Seq2[executor.File, error] {
	return func(yield func(executor.File, error) bool) {
		for object, err := range b.objects.List(ctx, folderPrefix(folder)) {
			if !yield(b.fileOf(object), err) {
				return
			}
		}
	}
}

func (b bucket) Put(ctx context.Context, file executor.File, content io.Reader) error {
	object := gcs.Object{Name: file.Path, Size: file.Size, Metadata: b.metadataOf(file)}
	if file.IsFolder {
		object.Name += "/"
	}
	return b.objects.Replace(ctx, object, content)
}
