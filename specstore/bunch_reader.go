package specstore

import (
	"context"
	"fmt"
	"slices"
	"sort"
	"sync"
)

const (
	// firstReadBytes takes in the whole of a usual bunch of a thousand jobs, and
	// the index of one that expands to some 300 MiB.
	firstReadBytes = 64 << 10

	verifyReadBytes = 4 << 20

	// cachedBlocks lets two callers each walk an array, which takes one block for
	// its spec and one for its items.
	cachedBlocks = 4
	// cachedBytes lets a reader keep more blocks than that, up to the whole of a usual
	// bunch. Jobs that wait for each other are read in many passes through their bunch.
	cachedBytes = 1 << 20
)

// Job is one job of a bunch. Its slices are shared and must not be changed.
type Job struct {
	Spec, Parents []byte
	Item          []byte // nil if the entry had no Items
	Index         int    // the job's position within its entry
	Count         int    // the number of jobs in its entry
}

// BunchReader reads single jobs from a bunch. It is safe for concurrent use,
// and holds nothing that needs closing.
type BunchReader struct {
	store  Store
	key    string
	start  []byte // the object's first bytes
	header header
	byKind [blockKinds][]*blockInfo

	mu     sync.Mutex
	recent []*block // most recently used first
}

// OpenBunch reads and checks a bunch's header. Its errors, and those of the
// reader's methods, are ErrNotFound, ErrDamaged, ErrNewerFormat or the store's.
func OpenBunch(ctx context.Context, s Store, key string) (*BunchReader, error) {
	r := &BunchReader{store: s, key: key}
	if err := r.readHeader(ctx); err != nil {
		return nil, r.wrapError(err)
	}
	return r, nil
}

func (r *BunchReader) wrapError(err error) error {
	return fmt.Errorf("bunch %s: %w", r.key, err)
}

func (r *BunchReader) readHeader(ctx context.Context) (err error) {
	r.start, err = r.store.ReadRange(ctx, r.key, 0, firstReadBytes)
	if err != nil {
		return err
	}
	headerBytes, err := parsePreamble(r.start)
	if err != nil {
		return err
	}
	data, err := r.read(ctx, int64(preambleBytes), headerBytes)
	if err != nil {
		return err
	}
	if len(data) < headerBytes {
		return damaged("it ends after %d of the header's %d bytes", len(data), headerBytes)
	}
	r.header, err = parseHeader(r.key, data)
	if err != nil {
		return err
	}
	for i := range r.header.blocks {
		info := &r.header.blocks[i]
		r.byKind[info.kind] = append(r.byKind[info.kind], info)
	}
	return nil
}

// read is ReadRange, without a request if the first read has the answer.
func (r *BunchReader) read(ctx context.Context, offset int64, length int) ([]byte, error) {
	end := offset + int64(length)
	have := int64(len(r.start))
	haveWholeObject := have < firstReadBytes
	if haveWholeObject || end <= have {
		return r.start[min(offset, have):min(end, have)], nil
	}
	return r.store.ReadRange(ctx, r.key, offset, int64(length))
}

// Jobs returns the number of jobs, counting every element of an array.
func (r *BunchReader) Jobs() int { return r.header.counts[entryBlock] }

// Meta returns what NewBunchWriter was given. It must not be changed.
func (r *BunchReader) Meta() []byte { return r.header.meta }

// Job returns the job at an offset from 0 to Jobs()-1. It reads at most two
// blocks, and none that it used lately.
func (r *BunchReader) Job(ctx context.Context, offset int) (Job, error) {
	if offset < 0 || offset >= r.Jobs() {
		return Job{}, r.wrapError(fmt.Errorf("there is no offset %d in %d jobs", offset, r.Jobs()))
	}
	b, err := r.blockHolding(ctx, entryBlock, offset)
	if err != nil {
		return Job{}, r.wrapError(err)
	}
	next := sort.Search(len(b.entries), func(i int) bool { return b.entries[i].firstJob > offset })
	entry := b.entries[next-1]
	job := Job{Spec: entry.spec, Parents: entry.parents, Index: offset - entry.firstJob, Count: entry.jobs}
	if entry.firstItem == noItems {
		return job, nil
	}

	item := entry.firstItem + job.Index
	b, err = r.blockHolding(ctx, itemBlock, item)
	if err != nil {
		return Job{}, r.wrapError(err)
	}
	job.Item = b.items[item-b.info.first]
	return job, nil
}

// blockHolding returns the block with job or item n, which must exist. It holds
// no lock while reading, so one caller's slow read never delays another.
func (r *BunchReader) blockHolding(ctx context.Context, kind blockKind, n int) (*block, error) {
	infos := r.byKind[kind]
	next := sort.Search(len(infos), func(i int) bool { return infos[i].first > n })
	info := infos[next-1]
	if b := r.cachedBlock(info); b != nil {
		return b, nil
	}
	stored, err := r.read(ctx, info.offset, info.storedBytes)
	if err != nil {
		return nil, err
	}
	b, err := decodeBlock(info, stored, r.header.counts[itemBlock])
	if err != nil {
		return nil, err
	}
	r.cacheBlock(b)
	return b, nil
}

// cachedBlock returns a block and marks it as the most recently used, or returns nil.
func (r *BunchReader) cachedBlock(info *blockInfo) *block {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i, b := range r.recent {
		if b.info == info {
			copy(r.recent[1:], r.recent[:i])
			r.recent[0] = b
			return b
		}
	}
	return nil
}

func (r *BunchReader) cacheBlock(b *block) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if slices.ContainsFunc(r.recent, func(other *block) bool { return other.info == b.info }) {
		return
	}
	r.recent = slices.Insert(r.recent, 0, b)
	total := 0
	for i, kept := range r.recent {
		total += kept.info.rawBytes
		if i >= cachedBlocks && total > cachedBytes {
			r.recent = slices.Delete(r.recent, i, len(r.recent))
			return
		}
	}
}

// Verify checks every byte of the object as the store holds it now, whatever
// the reader has cached. If it succeeds, every job can be read.
func (r *BunchReader) Verify(ctx context.Context) error {
	fresh, err := OpenBunch(ctx, r.store, r.key)
	if err != nil {
		return err
	}
	if err := fresh.verifyBlocks(ctx); err != nil {
		return r.wrapError(err)
	}
	return nil
}

func (r *BunchReader) verifyBlocks(ctx context.Context) (err error) {
	var unread []byte // read ahead, from the current block on
	for i := range r.header.blocks {
		info := &r.header.blocks[i]
		if len(unread) < info.storedBytes {
			unread, err = r.read(ctx, info.offset, max(info.storedBytes, verifyReadBytes))
			if err != nil {
				return err
			}
		}
		stored := unread[:min(info.storedBytes, len(unread))]
		if _, err := decodeBlock(info, stored, r.header.counts[itemBlock]); err != nil {
			return err
		}
		unread = unread[len(stored):]
	}
	unread, err = r.read(ctx, r.header.objectBytes, 1)
	if err != nil {
		return err
	}
	if len(unread) > 0 {
		return damaged("it goes on past its end, at byte %d", r.header.objectBytes)
	}
	return nil
}
