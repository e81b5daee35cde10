package specstore

import (
	"errors"
	"hash/crc32"
	"math"
	"slices"
	"strings"
	"testing"
)

// readAll returns the first error in opening and verifying an object. It fails
// the test if a job differs from want (when given), or cannot be read for any
// reason but damage that Verify reports too.
func readAll(t *testing.T, data []byte, want []Job) error {
	t.Helper()
	r, err := OpenBunch(t.Context(), &oneObject{data: data}, testKey)
	if err != nil {
		return err
	}
	verifyErr := r.Verify(t.Context())
	const most = 300 // a few bytes can hold two billion jobs
	for i := range min(r.Jobs(), most) {
		for _, offset := range []int{i, r.Jobs() - 1 - i} {
			job, err := r.Job(t.Context(), offset)
			switch {
			case err != nil && (!errors.Is(err, ErrDamaged) || verifyErr == nil):
				t.Fatalf("job %d gave %v, and Verify %v", offset, err, verifyErr)
			case err != nil:
				return verifyErr
			case want != nil && (r.Jobs() != len(want) || !sameJob(job, want[offset])):
				t.Fatalf("job %d of %d is wrong: %.40v", offset, r.Jobs(), job)
			}
		}
	}
	return verifyErr
}

func TestEveryByteIsChecked(t *testing.T) {
	t.Parallel()
	entries := append(pipelineEntries(2), sampleArray(3))
	sound, jobs := writeBunch(entries...), jobsOf(entries)
	for i := range sound {
		if err := readAll(t, sound[:i], jobs); !errors.Is(err, ErrDamaged) {
			t.Fatalf("cut to %d bytes: %v", i, err)
		}
		for bit := range 8 {
			flipped := slices.Clone(sound)
			flipped[i] ^= 1 << bit
			if err := readAll(t, flipped, jobs); !errors.Is(err, ErrDamaged) {
				t.Fatalf("bit %d of byte %d flipped: %v", bit, i, err)
			}
		}
	}
}

func TestVerifySeesDamageDoneSinceOpening(t *testing.T) {
	t.Parallel()
	overhead := len(writeBunch(Entry{Count: 1, Spec: noise(1, 60_000)})) - 60_000
	for _, size := range []int{100, firstReadBytes - overhead - 1, firstReadBytes - overhead, verifyReadBytes + 1} {
		sound := writeBunch(Entry{Count: 1, Spec: noise(1, size)})
		r, s := openObject(t, sound)
		if err := r.Verify(t.Context()); err != nil {
			t.Fatal(err)
		}
		last := len(sound) - 1
		for cause, data := range map[string][]byte{
			"past its end": append(slices.Clone(sound), 0),
			"ends after":   sound[:last],
			"checksum":     append(slices.Clone(sound[:last]), ^sound[last]),
		} {
			s.data = data
			if err := r.Verify(t.Context()); !errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), cause) {
				t.Errorf("with %d bytes, got %v; want damage: %s", len(sound), err, cause)
			}
		}
	}
}

func TestBunchUnderAnotherKeyIsDamaged(t *testing.T) {
	t.Parallel()
	_, err := OpenBunch(t.Context(), &oneObject{data: writeBunch(pipelineEntries(1)...)}, "bunches/another")
	if !errors.Is(err, ErrDamaged) {
		t.Errorf("got %v", err)
	}
}

func TestNewerFormatIsNotDamage(t *testing.T) {
	t.Parallel()
	err := readAll(t, appendPreamble(nil, bunchVersion+1, math.MaxUint32), nil)
	if !errors.Is(err, ErrNewerFormat) || errors.Is(err, ErrDamaged) {
		t.Errorf("got %v", err)
	}
}

// forgedBlock is any content under any claims; forge gives it true checksums.
type forgedBlock struct {
	kind            blockKind
	count, rawBytes int
	stored          []byte
}

func plainBlock(kind blockKind, count int, raw string) forgedBlock {
	return forgedBlock{kind, count, len(raw), []byte(raw)}
}

func forge(blocks ...forgedBlock) []byte {
	fields := appendBytes(nil, nil)
	var stored []byte
	for _, b := range blocks {
		fields = appendBlockInfo(fields, blockInfo{
			kind: b.kind, count: b.count, rawBytes: b.rawBytes,
			storedBytes: len(b.stored), checksum: crc32.Checksum(b.stored, castagnoli),
		})
		stored = append(stored, b.stored...)
	}
	return assembleObject(testKey, fields, stored)
}

const emptyJob = "\x01\x00\x00\x00"

func absurdBunches() map[string][]byte {
	thousandJobs := appendStored(nil, []byte(strings.Repeat(emptyJob, 1000)))
	return map[string][]byte{
		"version 0":           appendPreamble(nil, 0, 4),
		"a header of nothing": appendPreamble(nil, bunchVersion, 0),
		"a 4 GiB header":      appendPreamble(nil, bunchVersion, math.MaxUint32),
		"meta past the end":   assembleObject(testKey, []byte{100}, nil),
		"an endless number":   assembleObject(testKey, slices.Repeat([]byte{0xff}, 20), nil),
		"an unknown kind":     forge(plainBlock(2, 1, emptyJob)),
		"a block of nothing":  forge(plainBlock(entryBlock, 0, emptyJob)),
		"a negative count":    forge(plainBlock(entryBlock, -1, emptyJob)),
		"too many jobs":       forge(plainBlock(entryBlock, maxBunchJobs, emptyJob), plainBlock(entryBlock, 1, emptyJob)),
		"a 2 GiB block":       forge(forgedBlock{entryBlock, 1000, math.MaxInt32, thousandJobs}),
		"beyond zstd's reach": forge(forgedBlock{entryBlock, 1000, maxBlockBytes, thousandJobs}),
		"expands too far":     forge(forgedBlock{entryBlock, 250, 1000, thousandJobs}),
		"expands too little":  forge(forgedBlock{entryBlock, 1000, 4004, thousandJobs}),
		"not zstd":            forge(forgedBlock{entryBlock, 1, 100, []byte(emptyJob)}),
		"jobs missing":        forge(plainBlock(entryBlock, 2, emptyJob)),
		"jobs to spare":       forge(plainBlock(entryBlock, 1, emptyJob+emptyJob)),
		"a spec past the end": forge(plainBlock(entryBlock, 1, "\x01\x00\x7fspec")),
		"items past the end":  forge(plainBlock(entryBlock, 2, "\x02\x01\x00\x00"), plainBlock(itemBlock, 1, "\x00")),
		"items missing":       forge(plainBlock(entryBlock, 2, "\x02\x01\x00\x00"), plainBlock(itemBlock, 2, "\x00")),
		"too many records":    forge(plainBlock(itemBlock, maxBlockRecords+1, strings.Repeat("\x00", maxBlockRecords+1))),
	}
}

func TestAbsurdBunchesWithTrueChecksums(t *testing.T) {
	t.Parallel()
	if err := readAll(t, forge(plainBlock(entryBlock, 1, emptyJob)), []Job{{Count: 1}}); err != nil {
		t.Fatalf("a sound forgery gave %v", err)
	}
	for name, data := range absurdBunches() {
		if err := readAll(t, data, nil); !errors.Is(err, ErrDamaged) {
			t.Errorf("%s gave %v", name, err)
		}
	}
}

func wantSoundOrRefused(t *testing.T, data []byte) {
	t.Helper()
	if err := readAll(t, data, nil); err != nil && !errors.Is(err, ErrDamaged) && !errors.Is(err, ErrNewerFormat) {
		t.Fatal(err)
	}
}

// FuzzBunch reads any bytes as an object and then, to get past the checksum, as
// a header and its blocks.
func FuzzBunch(f *testing.F) {
	for _, data := range absurdBunches() {
		f.Add(data[:min(len(data), 1000)], uint8(0))
	}
	for _, data := range [][]byte{writeBunch(), writeBunch(sampleArray(20)), writeBunch(goldenEntries()...)} {
		f.Add(data, uint8(0))
		end := preambleBytes + must(parsePreamble(data))
		fields := data[preambleBytes : end-checksumBytes]
		f.Add(slices.Concat(fields, data[end:]), uint8(len(fields)))
	}
	f.Fuzz(func(t *testing.T, data []byte, fieldBytes uint8) {
		wantSoundOrRefused(t, data)
		split := min(int(fieldBytes), len(data))
		wantSoundOrRefused(t, assembleObject(testKey, data[:split], data[split:]))
	})
}

// FuzzBunchBlocks gets past every checksum, to zstd and the records.
func FuzzBunchBlocks(f *testing.F) {
	f.Add([]byte(emptyJob), 1, 0, []byte("\x00"), 1)
	f.Add([]byte("\x02\x01\x03two\x011"+emptyJob), 3, 0, []byte("\x01a\x01b"), 2)
	f.Add(appendStored(nil, []byte(strings.Repeat(emptyJob, 100))), 100, 400, []byte("\x00"), 1)
	f.Fuzz(func(t *testing.T, entries []byte, jobs, rawBytes int, items []byte, itemCount int) {
		wantSoundOrRefused(t, forge(
			forgedBlock{entryBlock, jobs, max(rawBytes, len(entries)), entries},
			plainBlock(itemBlock, itemCount, string(items)),
		))
	})
}
