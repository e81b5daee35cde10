package specstore

import (
	"fmt"
	"hash/crc32"
	"runtime"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// minCompressedBytes is the size below which compressing is not worth its fixed cost. A file takes a whole block
// of the disk, usually 4 KiB, however short it is.
const minCompressedBytes = 2 << 10

// The codecs are shared. Each holds one state for every call that it runs at a
// time, so their memory does not grow with the number of requests.
var (
	encoder = sync.OnceValue(func() *zstd.Encoder {
		return must(zstd.NewWriter(nil,
			zstd.WithEncoderLevel(zstd.SpeedFastest),
			zstd.WithEncoderConcurrency(codecConcurrency()),
			zstd.WithWindowSize(256<<10),
			zstd.WithLowerEncoderMem(true),
			zstd.WithEncoderCRC(false))) // The index has a checksum.
	})
	decoder = sync.OnceValue(func() *zstd.Decoder {
		return must(zstd.NewReader(nil,
			zstd.WithDecoderConcurrency(codecConcurrency()),
			zstd.WithDecoderMaxMemory(maxBlockBytes),
			zstd.WithDecodeAllCapLimit(true)))
	})
)

func codecConcurrency() int { return min(runtime.GOMAXPROCS(0), 16) }

// must is for constructors that fail only on invalid options.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// appendStored appends raw to dst, compressed if that makes it shorter.
func appendStored(dst, raw []byte) []byte {
	start := len(dst)
	if len(raw) >= minCompressedBytes {
		dst = encoder().EncodeAll(raw, dst)
		if len(dst)-start < len(raw) {
			return dst
		}
	}
	return append(dst[:start], raw...)
}

// block is a decoded block. It is never changed, so readers may share it.
type block struct {
	info    *blockInfo
	entries []storedEntry // of an entryBlock
	items   [][]byte      // of an itemBlock
}

type storedEntry struct {
	firstJob      int
	jobs          int
	firstItem     int // noItems if the entry has none
	spec, parents []byte
}

const noItems = -1

// decodeBlock checks and parses a block of a bunch that has bunchItems items.
func decodeBlock(info *blockInfo, stored []byte, bunchItems int) (*block, error) {
	raw, err := expand(info, stored)
	if err != nil {
		return nil, damaged("in the block at byte %d, %w", info.offset, err)
	}
	b := &block{info: info}
	if err := b.parse(raw, bunchItems); err != nil {
		return nil, damaged("in the block at byte %d, %w", info.offset, err)
	}
	return b, nil
}

// expand checks a block's stored bytes, and decompresses them if they are compressed.
func expand(info *blockInfo, stored []byte) ([]byte, error) {
	if len(stored) < info.storedBytes {
		return nil, fmt.Errorf("the object ends after %d of %d bytes", len(stored), info.storedBytes)
	}
	if checksum := crc32.Checksum(stored, castagnoli); checksum != info.checksum {
		return nil, fmt.Errorf("the checksum is %08x, not %08x", checksum, info.checksum)
	}
	if info.storedBytes == info.rawBytes {
		return stored, nil
	}
	const slack = 16 // lets the decoder use its faster, overrunning copies
	raw, err := decoder().DecodeAll(stored, make([]byte, 0, info.rawBytes+slack))
	if err != nil {
		return nil, fmt.Errorf("zstd says: %w", err)
	}
	if len(raw) != info.rawBytes {
		return nil, fmt.Errorf("the data expands to %d bytes, not %d", len(raw), info.rawBytes)
	}
	return raw, nil
}

func (b *block) parse(raw []byte, bunchItems int) error {
	in := cursor{rest: raw}
	count := 0
	for records := 0; in.more(); records++ {
		if records == maxBlockRecords {
			return fmt.Errorf("there are more than %d records", maxBlockRecords)
		}
		if b.info.kind == itemBlock {
			b.items = append(b.items, in.bytes())
			count++
			continue
		}
		jobs := in.number(1, b.info.count-count)
		entry := storedEntry{firstJob: b.info.first + count, jobs: jobs}
		entry.firstItem = in.number(0, max(0, bunchItems-jobs+1)) - 1
		entry.spec = in.bytes()
		entry.parents = in.bytes()
		b.entries = append(b.entries, entry)
		count += jobs
	}
	if in.err != nil {
		return in.err
	}
	if count != b.info.count {
		return fmt.Errorf("the records count %d, and the index %d", count, b.info.count)
	}
	return nil
}
