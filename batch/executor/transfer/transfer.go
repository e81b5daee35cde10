// Package transfer copies a job's input and output files between its scratch directory and
// batch:// or gs://. It trusts neither the names in a store nor what the job left in scratch.
package transfer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path"
	"slices"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
)

// Config says where an attempt's files are.
type Config struct {
	// Scratch is the scratch directory. Links in it may spell it this way, or as /io.
	Scratch string
	Files   executor.Files
	// CredentialsDir is the folder of the user's credentials secret, or "" if there is none.
	CredentialsDir string
	// GCSEmulator is a value of STORAGE_EMULATOR_HOST, or "".
	GCSEmulator string
}

// Copier does one attempt's file steps, from one goroutine.
type Copier struct {
	cfg     Config
	scratch scratch
	gcs     *gcsClient // made on first use
}

// remote is a batch's folder or a bucket.
type remote interface {
	Open(ctx context.Context, name string) (io.ReadCloser, executor.File, error)
	List(ctx context.Context, folder string) iter.Seq2[executor.File, error]
	put(ctx context.Context, file executor.File, content io.Reader, size int64) error
}

type batchFolder struct{ executor.Files }

func (f batchFolder) put(ctx context.Context, file executor.File, content io.Reader, _ int64) error {
	return f.Put(ctx, file, content)
}

// Open must come before the command, which could put a link in the scratch directory's place.
func Open(cfg Config) (*Copier, error) {
	root, err := os.OpenRoot(cfg.Scratch)
	if err != nil {
		return nil, err
	}
	return &Copier{cfg: cfg, scratch: scratch{root}}, nil
}

// Close releases the directory and any connections.
func (c *Copier) Close() error {
	if c.gcs != nil {
		c.gcs.close()
	}
	return c.scratch.root.Close()
}

// Inputs copies files into scratch, and stops at the first that fails.
func (c *Copier) Inputs(ctx context.Context, copies []batch.FileCopy) error {
	return each(ctx, "input", copies, c.input)
}

// Outputs copies files out of scratch, and stops at the first that fails.
func (c *Copier) Outputs(ctx context.Context, copies []batch.FileCopy) error {
	return each(ctx, "output", copies, c.output)
}

// Salvage is Outputs after a command that failed, which may have made only some of them. It copies
// all that it can, and returns an error for each of the rest.
func (c *Copier) Salvage(ctx context.Context, copies []batch.FileCopy) (failures []error) {
	for i := 0; i < len(copies) && ctx.Err() == nil; i++ {
		if err := c.Outputs(ctx, copies[i:i+1]); err != nil {
			failures = append(failures, err)
		}
	}
	return failures
}

func each(ctx context.Context, kind string, copies []batch.FileCopy, do func(context.Context, batch.FileCopy) error) error {
	for _, file := range copies {
		if err := do(ctx, file); err != nil {
			return fmt.Errorf("copying the %s %q to %q: %w", kind, file.From, file.To, err)
		}
	}
	return nil
}

func (c *Copier) input(ctx context.Context, file batch.FileCopy) error {
	to, err := scratchName(file.To)
	if err != nil {
		return err
	}
	store, from, err := c.locate(ctx, file.From)
	if err != nil {
		return err
	}
	if !isFolder(from) {
		if err := c.download(ctx, store, from, fileTarget(file.To, to, from)); !errors.Is(err, executor.ErrNoFile) {
			return err
		}
	}
	return c.downloadFolder(ctx, store, strings.TrimSuffix(from, "/"), to)
}

func (c *Copier) downloadFolder(ctx context.Context, store remote, folder, to string) error {
	found := false
	for file, err := range store.List(ctx, folder) {
		if err != nil {
			return err
		}
		found = true
		name, inside := strings.CutPrefix(file.Path, join(folder, ""))
		switch {
		case !inside || climbs(name):
			err = errors.New("the name leads out of its folder")
		case isFolder(name): // some tools mark a folder with an empty object
			err = c.scratch.mkdirAll(path.Join(to, name))
		default:
			err = c.download(ctx, store, file.Path, path.Join(to, name))
		}
		if err != nil {
			return fmt.Errorf("%q: %w", file.Path, err)
		}
	}
	if !found {
		return errors.New("there is no such file or folder; an empty folder is not stored")
	}
	return nil
}

func (c *Copier) download(ctx context.Context, store remote, from, to string) error {
	content, file, err := store.Open(ctx, from)
	if err != nil {
		return err
	}
	defer content.Close()
	return c.scratch.write(to, cancellable{ctx, content}, file.Executable)
}

func (c *Copier) output(ctx context.Context, file batch.FileCopy) error {
	from, err := scratchName(file.From)
	if err != nil {
		return err
	}
	store, to, err := c.locate(ctx, file.To)
	if err != nil {
		return err
	}
	to = strings.TrimSuffix(to, "/")
	return c.scratch.walk(ctx, from, func(name string, content *os.File, info os.FileInfo) error {
		target := fileTarget(file.To, to, from)
		if name != "" {
			target = join(to, name)
		}
		if target == "" {
			return errors.New("the target needs a file name")
		}
		return store.put(ctx, executor.File{Path: target, Executable: info.Mode()&0o100 != 0}, cancellable{ctx, content}, info.Size())
	})
}

// fileTarget is where a single file goes: to, or into it if it was written with a final slash.
// Otherwise two files sent to "results/" would overwrite each other.
func fileTarget(written, to, from string) string {
	if strings.HasSuffix(written, "/") {
		return join(to, path.Base(from))
	}
	return to
}

// locate splits a URL into its store and a name there, which is "" for the whole store.
func (c *Copier) locate(ctx context.Context, url string) (remote, string, error) {
	if climbs(url) {
		return nil, "", errClimbs
	}
	if name, ok := strings.CutPrefix(url, "batch://"); ok {
		return batchFolder{c.cfg.Files}, path.Clean("/" + name)[1:], nil
	}
	rest, ok := strings.CutPrefix(url, "gs://")
	if !ok {
		return nil, "", errors.New("want gs://BUCKET/PATH or batch://PATH")
	}
	if c.gcs == nil {
		client, err := openGCS(ctx, c.cfg.CredentialsDir, c.cfg.GCSEmulator)
		if err != nil {
			return nil, "", err
		}
		c.gcs = client
	}
	name, object, _ := strings.Cut(rest, "/")
	return bucket{c.gcs.Bucket(name)}, object, nil
}

var errClimbs = errors.New(`a path cannot have ".." in it`)

func climbs(name string) bool { return slices.Contains(strings.Split(name, "/"), "..") }

func isFolder(name string) bool { return name == "" || strings.HasSuffix(name, "/") }

// join does not clean, because "a//b" and "a/b" are different objects.
func join(folder, name string) string {
	if folder == "" {
		return name
	}
	return folder + "/" + name
}

// cancellable ends a long copy between reads.
type cancellable struct {
	ctx context.Context
	io.Reader
}

func (r cancellable) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.Reader.Read(p)
}
