package specstore

import (
	"fmt"
	"hash/crc32"
	"slices"
)

// targetBlockBytes weighs compression against the cost of reading one spec.
// A record takes at least a byte, so this also keeps to maxBlockRecords.
const targetBlockBytes = 64 << 10

// Entry is one job, or one array of jobs. Its bytes are opaque to this package.
type Entry struct {
	Count   int      // how many consecutive jobs share Spec and Parents
	Spec    []byte   // with Parents, at most MaxEntryBytes
	Parents []byte   // may be empty
	Items   [][]byte // nil, or one value for each job
}

// BunchWriter builds the object that holds one request's jobs. It compresses as
// it goes, so it holds little more than the finished object.
type BunchWriter struct {
	key     string
	fields  []byte // the header so far
	stored  []byte // the finished blocks
	filling [blockKinds]fillingBlock
	jobs    int
	items   int
}

// fillingBlock is a block that still takes records.
type fillingBlock struct {
	raw   []byte
	count int
}

// NewBunchWriter starts a bunch that can be read only under key. meta is a few
// opaque bytes about the whole bunch.
func NewBunchWriter(key string, meta []byte) *BunchWriter {
	return &BunchWriter{key: key, fields: appendBytes(nil, meta)}
}

// Add appends e's jobs, and does not retain its slices. It panics if e breaks
// the rules on Entry's fields, rather than write what could not be read back.
func (w *BunchWriter) Add(e Entry) {
	if e.Count < 1 || e.Count > maxBunchJobs-w.jobs || (e.Items != nil && len(e.Items) != e.Count) {
		panic(fmt.Sprintf("specstore: an entry of %d jobs and %d items, after %d jobs", e.Count, len(e.Items), w.jobs))
	}
	firstItem := noItems
	if e.Items != nil {
		firstItem = w.items
	}
	entries := w.blockFor(entryBlock, len(e.Spec)+len(e.Parents))
	entries.raw = appendNumber(entries.raw, e.Count)
	entries.raw = appendNumber(entries.raw, firstItem+1)
	entries.raw = appendBytes(entries.raw, e.Spec)
	entries.raw = appendBytes(entries.raw, e.Parents)
	entries.count += e.Count
	w.jobs += e.Count

	for _, item := range e.Items {
		items := w.blockFor(itemBlock, len(item))
		items.raw = appendBytes(items.raw, item)
		items.count++
	}
	w.items += len(e.Items)
}

// blockFor returns a block with room for a record. A record that exceeds the
// target gets a block to itself, so that reading its neighbours stays cheap.
func (w *BunchWriter) blockFor(kind blockKind, valueBytes int) *fillingBlock {
	const numberBytes = 20 // at most four numbers of five bytes
	if valueBytes > MaxEntryBytes {
		panic(fmt.Sprintf("specstore: a record of %d bytes; the most is %d", valueBytes, MaxEntryBytes))
	}
	b := &w.filling[kind]
	size := len(b.raw) + numberBytes + valueBytes
	if size > targetBlockBytes {
		w.flush(kind)
	} else if size > targetBlockBytes/16 {
		// This allocates once, where append would grow the block by a quarter at a time.
		b.raw = slices.Grow(b.raw, targetBlockBytes-len(b.raw))
	}
	return b
}

func (w *BunchWriter) flush(kind blockKind) {
	b := &w.filling[kind]
	if b.count == 0 {
		return
	}
	start := len(w.stored)
	w.stored = appendStored(w.stored, b.raw)
	w.fields = appendBlockInfo(w.fields, blockInfo{
		kind:        kind,
		count:       b.count,
		rawBytes:    len(b.raw),
		storedBytes: len(w.stored) - start,
		checksum:    crc32.Checksum(w.stored[start:], castagnoli),
	})
	*b = fillingBlock{raw: b.raw[:0]}
}

// Finish returns the object, to be Put under the writer's key.
func (w *BunchWriter) Finish() []byte {
	w.flush(entryBlock)
	w.flush(itemBlock)
	if len(w.fields)+checksumBytes > maxHeaderBytes {
		panic(fmt.Sprintf("specstore: a header of %d bytes; the most is %d", len(w.fields), maxHeaderBytes))
	}
	return assembleObject(w.key, w.fields, w.stored)
}
