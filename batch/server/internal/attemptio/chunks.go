package attemptio

import (
	"context"
	"errors"
	"fmt"
	"io"

	"example.com/sheaf/batch"
	"example.com/sheaf/db"
	"example.com/sheaf/specstore"
)

// Files and logs are stored in chunks, each of which is one object. That keeps memory flat, and
// lets a range be read without what comes before it.
const (
	// FileChunkBytes is also the memory that one upload or download needs.
	FileChunkBytes = 4 << 20
	logChunkBytes  = 512 << 10
)

// putChunk returns when ctx ends, even if a folder's file system hangs. The write may then still be
// reading content, so a caller whose ctx has ended must leave that as it is.
func (s *Store) putChunk(ctx context.Context, start int64, content []byte, room roomFunc) (db.Chunk, error) {
	now := s.db.Now()
	chunk := db.Chunk{
		Start:    start,
		Size:     int64(len(content)),
		Checksum: db.Checksum(content),
		Written:  now,
		Object:   newObjectName(now),
	}
	key := s.ObjectKey(chunk.Object)
	err := abandonOnDone(ctx, func() error { return s.putAboveFloor(ctx, key, content, room) })
	if err != nil {
		return chunk, writeFailed(err)
	}
	return chunk, nil
}

// dropChunks deletes the objects of chunks that certainly have no row. At the first failure it
// leaves the rest to the sweeper, so that a store that hangs holds up a cancel only once.
func (s *Store) dropChunks(ctx context.Context, chunks []db.Chunk) {
	for _, chunk := range chunks {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), dropTimeout)
		err := abandonOnDone(ctx, func() error { return s.DeleteObject(ctx, chunk.Object) })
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

// ReadChunk returns a chunk's bytes, once it has checked them against the chunk's size and checksum.
func (s *Store) ReadChunk(ctx context.Context, chunk db.Chunk) ([]byte, error) {
	if chunk.Object == "" {
		return chunk.Bytes, nil
	}
	// One more byte is asked for, to notice an object that is too long.
	content, err := s.objects.ReadRange(ctx, s.ObjectKey(chunk.Object), 0, chunk.Size+1)
	if IsLost(err) {
		return nil, chunkLost(err)
	}
	if err != nil {
		return nil, storeUnavailable(err)
	}
	if int64(len(content)) != chunk.Size || db.Checksum(content) != chunk.Checksum {
		return nil, chunkLost(fmt.Errorf("%w: its size or checksum is wrong", specstore.ErrDamaged))
	}
	return content, nil
}

func chunkLost(cause error) error {
	return batch.Errorf(batch.CodeDamaged, "a part of this file or log is missing or damaged in the object store; "+
		"an administrator should run `sheaf admin check`").Because(cause)
}

// unlessPurged corrects the error for a chunk that is missing because its file went during the read.
func (s *Store) unlessPurged(ctx context.Context, chunk db.Chunk, readErr error) error {
	if !errors.Is(readErr, specstore.ErrNotFound) {
		return readErr
	}
	unreferenced, err := s.db.Unreferenced(ctx, []string{chunk.Object}, s.db.Now())
	if err != nil || len(unreferenced) == 0 {
		return readErr
	}
	return batch.Errorf(batch.CodeNotFound, "this file or log was deleted or replaced, and purged, during the read")
}

// Content is the bytes of a file or a log, or of its end.
type Content struct {
	store  *Store
	chunks []db.Chunk
	retry  retrier
}

// Content returns the bytes of some chunks for a request. A read that fails is not tried again.
func (s *Store) Content(chunks []db.Chunk) Content {
	return Content{store: s, chunks: chunks, retry: tryOnce}
}

// Size is the offset at which the content ends.
func (c Content) Size() int64 {
	if len(c.chunks) == 0 {
		return 0
	}
	last := c.chunks[len(c.chunks)-1]
	return last.Start + last.Size
}

// Reader reads from an offset to the end, with one chunk in memory at a time.
func (c Content) Reader(ctx context.Context, from int64) io.Reader {
	return &contentReader{Content: c, ctx: ctx, offset: from}
}

// contentReader drops each chunk from its Content once it has loaded it.
type contentReader struct {
	Content
	ctx    context.Context
	offset int64
	// loaded is the bytes from offset to the end of their chunk.
	loaded []byte
}

func (r *contentReader) Read(p []byte) (int, error) {
	for len(r.loaded) == 0 {
		if err := r.loadNextChunk(); err != nil {
			return 0, err
		}
	}
	n := copy(p, r.loaded)
	r.loaded = r.loaded[n:]
	r.offset += int64(n)
	return n, nil
}

// loadNextChunk passes over a chunk that ends before the offset, and then loads nothing.
func (r *contentReader) loadNextChunk() error {
	if len(r.chunks) == 0 {
		return io.EOF
	}
	chunk := r.chunks[0]
	if chunk.Start > r.offset {
		return batch.Errorf(batch.CodeDamaged, "this file or log has a gap at byte %d", r.offset)
	}
	if r.offset < chunk.Start+chunk.Size {
		var content []byte
		err := r.retry(r.ctx, func() (err error) {
			content, err = r.store.ReadChunk(r.ctx, chunk)
			return err
		})
		if err != nil {
			return r.store.unlessPurged(r.ctx, chunk, err)
		}
		r.loaded = content[r.offset-chunk.Start:]
	}
	r.chunks = r.chunks[1:]
	return nil
}
