package specstore

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
)

// The layout is given in docs/storage-format.md. Objects are kept for good, so
// a change to it needs a new version, and the old one must stay readable.
const (
	bunchMagic   = "SHFB"
	bunchVersion = 1

	checksumBytes = 4
	preambleBytes = len(bunchMagic) + 2 + 4 + checksumBytes // the same in every version

	// MaxEntryBytes bounds an entry's Spec and Parents together, and each item.
	MaxEntryBytes = 64 << 20

	maxHeaderBytes  = 16 << 20
	maxBlockBytes   = MaxEntryBytes + 64 // one entry with its numbers
	maxBlockRecords = 1 << 16
	maxBunchJobs    = math.MaxInt32

	// maxExpansion is zstd's best case: 128 KiB from a four-byte block.
	maxExpansion = 32 << 10
)

// ErrNewerFormat means that an object is sound, but needs a later Sheaf to read it.
var ErrNewerFormat = errors.New("object was written by a newer version of Sheaf")

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// blockKind says which of a bunch's two sequences a block continues.
type blockKind int

const (
	entryBlock blockKind = iota // counted in jobs
	itemBlock                   // counted in items
	blockKinds
)

// blockInfo is a block's record in the header's index.
type blockInfo struct {
	kind        blockKind
	count       int
	rawBytes    int
	storedBytes int // equal to rawBytes if the block is not compressed
	checksum    uint32

	// These follow from the earlier records, and are not stored.
	first  int   // the number of the block's first job or item
	offset int64 // in the object
}

// header is all that comes before the blocks.
type header struct {
	meta        []byte
	blocks      []blockInfo
	counts      [blockKinds]int
	objectBytes int64
}

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrDamaged, fmt.Errorf(format, args...))
}

func appendNumber(dst []byte, n int) []byte {
	return binary.AppendUvarint(dst, uint64(n))
}

func appendBytes(dst, value []byte) []byte {
	return append(appendNumber(dst, len(value)), value...)
}

func appendBlockInfo(dst []byte, info blockInfo) []byte {
	for _, n := range [...]int{int(info.kind), info.count, info.rawBytes, info.storedBytes} {
		dst = appendNumber(dst, n)
	}
	return binary.LittleEndian.AppendUint32(dst, info.checksum)
}

func appendPreamble(dst []byte, version uint16, headerBytes uint32) []byte {
	start := len(dst)
	dst = append(dst, bunchMagic...)
	dst = binary.LittleEndian.AppendUint16(dst, version)
	dst = binary.LittleEndian.AppendUint32(dst, headerBytes)
	return binary.LittleEndian.AppendUint32(dst, crc32.Checksum(dst[start:], castagnoli))
}

// assembleObject frames a header's fields and puts the stored blocks after them.
func assembleObject(key string, fields, blocks []byte) []byte {
	headerBytes := len(fields) + checksumBytes
	object := make([]byte, 0, preambleBytes+headerBytes+len(blocks))
	object = appendPreamble(object, bunchVersion, uint32(headerBytes))
	object = append(object, fields...)
	object = binary.LittleEndian.AppendUint32(object, headerChecksum(key, fields))
	return append(object, blocks...)
}

// headerChecksum covers the key, so that a sound object in the wrong place is
// not taken for the right one.
func headerChecksum(key string, fields []byte) uint32 {
	return crc32.Update(crc32.Checksum([]byte(key), castagnoli), castagnoli, fields)
}

// parsePreamble returns the length of the header that follows the preamble.
func parsePreamble(data []byte) (headerBytes int, err error) {
	if len(data) < preambleBytes {
		return 0, damaged("it is only %d bytes long", len(data))
	}
	if string(data[:len(bunchMagic)]) != bunchMagic {
		return 0, damaged("it does not begin with %q", bunchMagic)
	}
	version := binary.LittleEndian.Uint16(data[4:])
	length := binary.LittleEndian.Uint32(data[6:])
	checksum := binary.LittleEndian.Uint32(data[10:])
	switch {
	// The checksum comes first, so that a flipped bit cannot pose as a version.
	case crc32.Checksum(data[:10], castagnoli) != checksum:
		return 0, damaged("the preamble fails its checksum")
	case version > bunchVersion:
		return 0, fmt.Errorf("%w: its format is %d, and this server reads up to %d", ErrNewerFormat, version, bunchVersion)
	case version == 0:
		return 0, damaged("its format version is 0")
	case length < checksumBytes || length > maxHeaderBytes:
		return 0, damaged("the header claims %d bytes", length)
	}
	return int(length), nil
}

func parseHeader(key string, data []byte) (header, error) {
	fields, checksum := data[:len(data)-checksumBytes], data[len(data)-checksumBytes:]
	if headerChecksum(key, fields) != binary.LittleEndian.Uint32(checksum) {
		return header{}, damaged("the header fails its checksum, or was written under another key")
	}
	in := cursor{rest: fields}
	h := header{meta: in.bytes(), objectBytes: int64(preambleBytes + len(data))}
	for in.more() {
		info := blockInfo{kind: blockKind(in.number(0, int(blockKinds)-1)), offset: h.objectBytes}
		info.first = h.counts[info.kind]
		info.count = in.number(1, maxBunchJobs-info.first)
		info.rawBytes = in.number(1, maxBlockBytes)
		info.storedBytes = in.number(1+info.rawBytes/maxExpansion, info.rawBytes)
		info.checksum = in.uint32()
		h.blocks = append(h.blocks, info)
		h.counts[info.kind] += info.count
		h.objectBytes += int64(info.storedBytes)
	}
	if in.err != nil {
		return header{}, damaged("in the header, %w", in.err)
	}
	return h, nil
}
