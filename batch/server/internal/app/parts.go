package app

import (
	"context"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"os"
	"sync"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/db"
	"example.com/sheaf/specstore"
)

// Files and logs are stored as rows of objects of bounded size, which keeps memory flat and lets
// a range be read without what comes before it.
const (
	filePartBytes = 4 << 20
	logPartBytes  = 512 << 10
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// putPart returns when ctx ends, even if a folder's file system hangs. The write may then still be
// reading content, so a caller whose ctx has ended must leave that as it is.
func (s *App) putPart(ctx context.Context, start int64, content []byte) (db.Chunk, error) {
	now := s.db.Now()
	part := db.Chunk{Start: start, Size: int64(len(content)), Checksum: crc32.Checksum(content, castagnoli), Written: now, Object: newObjectName(now)}
	key := s.objectKey(part.Object)
	err := abandonOnDone(ctx, func() error { return s.putObject(ctx, key, content) })
	if err != nil {
		return part, storeUnavailable(err)
	}
	return part, nil
}

// dropParts deletes the objects of parts that certainly have no row. It leaves the rest to the
// sweeper at the first failure, so that a store that hangs holds up a cancel only once.
func (s *App) dropParts(ctx context.Context, parts []db.Chunk) {
	for _, part := range parts {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), dropTimeout)
		err := abandonOnDone(ctx, func() error { return s.store.Delete(ctx, s.objectKey(part.Object)) })
		cancel()
		if err != nil {
			return
		}
	}
}

// abandonOnDone returns the result of a call, or leaves it running when ctx ends.
func abandonOnDone(ctx context.Context, call func() error) error {
	result := make(chan error, 1)
	go func() { result <- call() }()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *App) readPart(ctx context.Context, part db.Chunk) ([]byte, error) {
	if part.Object == "" {
		return part.Bytes, nil
	}
	content, err := s.store.ReadRange(ctx, s.objectKey(part.Object), 0, part.Size+1)
	if err == nil && (int64(len(content)) != part.Size || crc32.Checksum(content, castagnoli) != part.Checksum) {
		err = fmt.Errorf("%w: its size or checksum is wrong", specstore.ErrDamaged)
	}
	switch {
	case isLost(err):
		return nil, batch.Errorf(batch.CodeDamaged, "a part of this file or log is missing or damaged in the object store; an administrator should run `sheaf admin check`").Because(err)
	case err != nil:
		return nil, storeUnavailable(err)
	}
	return content, nil
}

// A retrier runs a step that touches the store or the database.
type retrier func(ctx context.Context, step func() error) error

// tryOnce is for a request, whose caller can retry.
func tryOnce(_ context.Context, step func() error) error { return step() }

// retryLimitVariable is empty in a release. In the program that the tests build, the linker sets it to
// the name of an environment variable, through which a test makes a short outage count as a long one.
var retryLimitVariable string

// retryLimit is how long Persist goes on trying.
var retryLimit = sync.OnceValue(func() time.Duration {
	shortened, err := time.ParseDuration(os.Getenv(retryLimitVariable))
	if err != nil {
		return 10 * time.Minute
	}
	return shortened
})

// Persist repeats a step for as long as it meets a passing fault, up to some minutes. It is for
// the work of a running job, which has no caller to retry it.
func Persist(ctx context.Context, step func() error) error {
	return retryFor(ctx, retryLimit(), step)
}

// retryUntilDone is Persist with no limit but the end of ctx.
func retryUntilDone(ctx context.Context, step func() error) error {
	return retryFor(ctx, math.MaxInt64, step)
}

func retryFor(ctx context.Context, limit time.Duration, step func() error) error {
	for start, pause := time.Now(), 20*time.Millisecond; ; pause = min(2*pause, 2*time.Second) {
		err := step()
		if !batch.CodeOf(err).Retryable() || time.Since(start) > limit {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(pause):
		}
	}
}

// Content is the bytes of a file or a log, or of its end.
type Content struct {
	s     *App
	parts []db.Chunk
	try   retrier
}

// Size is where the content ends.
func (c Content) Size() int64 {
	if len(c.parts) == 0 {
		return 0
	}
	last := c.parts[len(c.parts)-1]
	return last.Start + last.Size
}

// Reader reads from an offset to the end, holding one part at a time.
func (c Content) Reader(ctx context.Context, from int64) io.Reader {
	return &contentReader{Content: c, ctx: ctx, at: from}
}

type contentReader struct {
	Content
	ctx    context.Context
	at     int64
	loaded []byte
}

func (r *contentReader) Read(p []byte) (int, error) {
	for ; len(r.loaded) == 0; r.parts = r.parts[1:] {
		if len(r.parts) == 0 {
			return 0, io.EOF
		}
		part := r.parts[0]
		if part.Start > r.at {
			return 0, batch.Errorf(batch.CodeDamaged, "this file or log has a gap at byte %d", r.at)
		}
		if part.Start+part.Size <= r.at {
			continue
		}
		if err := r.try(r.ctx, func() (err error) { r.loaded, err = r.s.readPart(r.ctx, part); return err }); err != nil {
			return 0, err
		}
		r.loaded = r.loaded[r.at-part.Start:]
	}
	n := copy(p, r.loaded)
	r.loaded, r.at = r.loaded[n:], r.at+int64(n)
	return n, nil
}
