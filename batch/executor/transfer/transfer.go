// Package transfer copies a job's input and output files between its scratch directory and
// batch:// or gs://. It trusts neither the names in a store nor what the job left in scratch.
//
// Both directions first find out all that is to be copied, and then copy it in parallel.
package transfer

import (
	"context"
	"errors"
	"io"
	"iter"
	"os"
	"path"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"example.com/sheaf/batch/executor"
	"example.com/sheaf/specstore/gcs"
)

const (
	// ParallelCopies is how many small files are copied at once. A file counts once more for each
	// smallFileBytes that it has, which bounds the memory that the copies take together.
	ParallelCopies = 16
	smallFileBytes = 512 << 10
)

// Config says where an attempt's files are.
type Config struct {
	Plan Plan
	// Scratch is the scratch directory. Links in it may spell it this way, or as /io.
	Scratch string
	// AttemptFolders are the folders besides scratch that the executor removes with the attempt, by
	// the paths that the job knows them by. An output that is a link into one of them is refused.
	AttemptFolders []string
	Files          executor.Files
	// CredentialsDir is the folder of the user's credentials secret, or "" if there is none.
	CredentialsDir string
	// GCSEmulator is a value of STORAGE_EMULATOR_HOST, or "".
	GCSEmulator string
	// Retry, unless nil, runs each step that reaches a store, and may repeat it.
	Retry func(ctx context.Context, step func() error) error
}

// Copier does one attempt's file steps, one after the other.
type Copier struct {
	cfg     Config
	scratch scratch

	mu  sync.Mutex
	gcs *gcs.Client // made on first use
}

// remote is a batch's folder or a bucket. Its methods are those of executor.Files.
type remote interface {
	Stat(ctx context.Context, name string) (executor.File, error)
	Open(ctx context.Context, name string) (io.ReadCloser, error)
	List(ctx context.Context, folder string) iter.Seq2[executor.File, error]
	Put(ctx context.Context, file executor.File, content io.Reader) error
}

// Open must come before the command, which could put a link in the scratch directory's place.
func Open(cfg Config) (*Copier, error) {
	root, err := os.OpenRoot(cfg.Scratch)
	if err != nil {
		return nil, err
	}
	if cfg.Retry == nil {
		cfg.Retry = func(_ context.Context, step func() error) error { return step() }
	}
	temporary := slices.Concat(systemTemporaryFolders, cfg.AttemptFolders)
	return &Copier{cfg: cfg, scratch: scratch{root: root, temporaryFolders: temporary}}, nil
}

// Close releases the directory and any connections.
func (c *Copier) Close() error {
	if c.gcs != nil {
		c.gcs.Close()
	}
	return c.scratch.root.Close()
}

// inParallel calls do for 0 to n-1, and stops at the first that fails. size is the bytes that each moves.
func inParallel(ctx context.Context, n int, size func(i int) int64, do func(ctx context.Context, i int) error) error {
	group, groupCtx := errgroup.WithContext(ctx)
	room := semaphore.NewWeighted(ParallelCopies)
	for i := range n {
		weight := min(1+size(i)/smallFileBytes, ParallelCopies)
		if err := room.Acquire(groupCtx, weight); err != nil {
			group.Go(func() error { return err }) // It counts only if no copy has failed before.
			break
		}
		group.Go(func() error {
			defer room.Release(weight)
			return do(groupCtx, i)
		})
	}
	return group.Wait()
}

// fileTarget is where a single file goes: to, or into it if it was written with a final slash.
// Otherwise two files sent to "results/" would overwrite each other.
func fileTarget(written, to, from string) string {
	if strings.HasSuffix(written, "/") {
		return join(to, path.Base(from))
	}
	return to
}

// place is a name in a store. The name is "" for the whole store.
type place struct {
	store remote
	// prefix is the store's URL, such as "batch://" or "gs://bucket/".
	prefix string
	name   string
}

func (c *Copier) locate(ctx context.Context, url string) (place, error) {
	if climbs(url) {
		return place{}, errClimbs
	}
	if name, ok := strings.CutPrefix(url, "batch://"); ok {
		return place{c.cfg.Files, "batch://", path.Clean("/" + name)[1:]}, nil
	}
	rest, ok := strings.CutPrefix(url, "gs://")
	if !ok {
		return place{}, errors.New("want gs://BUCKET/PATH or batch://PATH")
	}
	client, err := c.gcsClient(ctx)
	if err != nil {
		return place{}, err
	}
	name, object, _ := strings.Cut(rest, "/")
	return place{bucket{client.Bucket(name), c.cfg.Plan.ContentOnly}, "gs://" + name + "/", object}, nil
}

func (c *Copier) gcsClient(ctx context.Context) (_ *gcs.Client, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.gcs == nil {
		c.gcs, err = gcs.OpenAsUser(ctx, c.cfg.CredentialsDir, c.cfg.GCSEmulator)
	}
	return c.gcs, err
}

var errClimbs = errors.New(`a path cannot have ".." in it`)

// missingError means that there is nothing to copy, which is no fault of an optional file.
type missingError struct{ text string }

func (e missingError) Error() string { return e.text }

func isMissing(err error) bool {
	_, ok := errors.AsType[missingError](err)
	return ok
}

func climbs(name string) bool { return slices.Contains(strings.Split(name, "/"), "..") }

func isFolder(name string) bool { return name == "" || strings.HasSuffix(name, "/") }

// folderPrefix returns what the names under a folder begin with. The folder "" is the whole store.
func folderPrefix(folder string) string {
	if folder == "" {
		return ""
	}
	return folder + "/"
}

// join does not clean, because "a//b" and "a/b" are different objects.
func join(folder, name string) string {
	if folder == "" || name == "" {
		return folder + name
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
