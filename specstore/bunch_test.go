package specstore

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

const testKey = "bunches/example"

// oneObject is a store that holds the same object under every key.
type oneObject struct {
	Store
	data             []byte
	fault            error
	reads, bytesRead atomic.Int64
}

func (s *oneObject) ReadRange(_ context.Context, _ string, offset, length int64) ([]byte, error) {
	if s.fault != nil {
		return nil, s.fault
	}
	size := int64(len(s.data))
	data := s.data[min(offset, size):min(offset+length, size)]
	s.reads.Add(1)
	s.bytesRead.Add(int64(len(data)))
	return slices.Clone(data), nil
}

func writeBunch(entries ...Entry) []byte {
	w := NewBunchWriter(testKey, []byte("meta"))
	for _, e := range entries {
		w.Add(e)
	}
	return w.Finish()
}

func openObject(t testing.TB, data []byte) (*BunchReader, *oneObject) {
	t.Helper()
	s := &oneObject{data: data}
	r, err := OpenBunch(t.Context(), s, testKey)
	if err != nil {
		t.Fatal(err)
	}
	return r, s
}

func jobsOf(entries []Entry) (jobs []Job) {
	for _, e := range entries {
		for i := range e.Count {
			job := Job{Spec: e.Spec, Parents: e.Parents, Index: i, Count: e.Count}
			if e.Items != nil {
				job.Item = append([]byte{}, e.Items[i]...)
			}
			jobs = append(jobs, job)
		}
	}
	return jobs
}

func sameJob(a, b Job) bool {
	return bytes.Equal(a.Spec, b.Spec) && bytes.Equal(a.Parents, b.Parents) &&
		bytes.Equal(a.Item, b.Item) && (a.Item == nil) == (b.Item == nil) && a.Index == b.Index && a.Count == b.Count
}

func wantJob(t *testing.T, r *BunchReader, offset int, want Job) {
	t.Helper()
	if got, err := r.Job(t.Context(), offset); err != nil || !sameJob(got, want) {
		t.Errorf("job %d is %.40v, %v; want %.40v", offset, got, err, want)
	}
}

func wantBunch(t *testing.T, data []byte, entries []Entry) {
	t.Helper()
	r, _ := openObject(t, data)
	jobs := jobsOf(entries)
	if r.Jobs() != len(jobs) || string(r.Meta()) != "meta" {
		t.Fatalf("%d jobs and meta %q, want %d and meta", r.Jobs(), r.Meta(), len(jobs))
	}
	for offset, job := range jobs {
		if wantJob(t, r, offset, job); t.Failed() {
			return
		}
	}
	for _, offset := range []int{-1, len(jobs)} {
		if _, err := r.Job(t.Context(), offset); err == nil || errors.Is(err, ErrDamaged) {
			t.Errorf("offset %d gave %v", offset, err)
		}
	}
	if err := r.Verify(t.Context()); err != nil {
		t.Error(err)
	}
}

func noise(seed byte, n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data) // never fails
	return data
}

// pipelineEntries are specs of about 600 bytes, alike but for their numbers.
func pipelineEntries(n int) []Entry {
	const spec = `{"job_id":%[1]d,"image":"ubuntu:24.04","command":["/bin/bash","-c","set -euo pipefail; ` +
		`mkdir -p /io/work && cd /io/work; gcloud storage cp gs://cohort-inputs/exomes/shard-%06[1]d.cram .; ` +
		`gatk --java-options -Xmx3g HaplotypeCaller --reference /references/GRCh38.fasta --input *.cram ` +
		`--output calls.g.vcf.gz -ERC GVCF; gcloud storage cp calls.g.vcf.gz gs://cohort-results/%06[1]d/"],` +
		`"resources":{"cpu":"1","memory":"standard"},"env":[{"name":"SHARD","value":"%[1]d"},` +
		`{"name":"REFERENCE","value":"GRCh38"}],"attributes":{"name":"job-%06[1]d","stage":"stage-%[2]d"}}`
	entries := make([]Entry, n)
	for i := range entries {
		entries[i] = Entry{Count: 1, Spec: fmt.Appendf(nil, spec, i+1, i%10)}
	}
	return entries
}

func sampleArray(n int) Entry {
	e := Entry{Count: n, Spec: []byte(`{"command":"align"}`), Parents: []byte("1"), Items: make([][]byte, n)}
	for i := range e.Items {
		e.Items[i] = fmt.Appendf(nil, `{"SAMPLE":"NA%d"}`, i*7919%1_000_003)
	}
	return e
}

// goldenEntries must not change: they are what testdata/v1.bunch holds.
func goldenEntries() []Entry {
	entries := []Entry{
		{Count: 1, Spec: []byte("plain")},
		{Count: 3, Spec: []byte("items"), Parents: []byte("1"), Items: [][]byte{[]byte("a"), {}, []byte("c")}},
		{Count: 1, Spec: bytes.Repeat([]byte("a block of its own "), 4000)},
		{Count: 200, Spec: []byte("count"), Parents: []byte("2-4")},
	}
	return append(entries, Entry{Count: 2, Spec: []byte("more items"), Items: [][]byte{
		bytes.Repeat([]byte("a long item "), 6000), []byte("last"),
	}})
}

func TestBunchRoundTrip(t *testing.T) {
	t.Parallel()
	for name, entries := range map[string][]Entry{
		"no jobs":        nil,
		"one job":        pipelineEntries(1),
		"an empty job":   {{Count: 1}},
		"many blocks":    pipelineEntries(3000),
		"every kind":     goldenEntries(),
		"empty items":    {{Count: 150_000, Items: make([][]byte, 150_000)}},
		"several arrays": slices.Concat([]Entry{sampleArray(9000)}, pipelineEntries(200), []Entry{sampleArray(5000)}),
		"large values": {
			{Count: 1, Spec: []byte("before")},
			{Count: 2, Spec: noise(1, 16<<20), Parents: noise(2, 5<<20), Items: [][]byte{noise(3, 1<<20), nil}},
			{Count: 1, Spec: []byte("after")},
		},
		"the largest entry, all zeros": {{Count: 1, Spec: make([]byte, MaxEntryBytes)}},
	} {
		t.Run(name, func(t *testing.T) { wantBunch(t, writeBunch(entries...), entries) })
	}
}

// The golden file stands for the objects in users' buckets: never rewrite it.
// The writer is not held to it, because zstd's output varies between releases.
func TestGoldenBunchStaysReadable(t *testing.T) {
	t.Parallel()
	data, err := os.ReadFile("testdata/v1.bunch")
	if err != nil {
		t.Fatal(err)
	}
	wantBunch(t, data, goldenEntries())
}

func TestWriterMatchesTheDocumentedExample(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../docs/storage-format.md")
	if err != nil {
		t.Fatal(err)
	}
	var documented string
	for _, line := range regexp.MustCompile(`(?m)^    ((?:[0-9a-f]{2} )+) `).FindAllStringSubmatch(string(page), -1) {
		documented += strings.ReplaceAll(line[1], " ", "")
	}
	got := hex.EncodeToString(writeBunch(
		Entry{Count: 1, Spec: []byte("one")},
		Entry{Count: 2, Spec: []byte("two"), Parents: []byte("1"), Items: [][]byte{[]byte("a"), []byte("b")}},
	))
	if got != documented {
		t.Errorf("wrote\n%s\nbut the page has\n%s", got, documented)
	}
}

func TestAddDoesNotRetainItsSlices(t *testing.T) {
	t.Parallel()
	reused := []byte("meta")
	w := NewBunchWriter(testKey, reused)
	w.Add(Entry{Count: 1, Spec: reused, Parents: reused, Items: [][]byte{reused}})
	clear(reused)
	value := []byte("meta")
	wantBunch(t, w.Finish(), []Entry{{Count: 1, Spec: value, Parents: value, Items: [][]byte{value}}})
}

func TestAddPanicsOnWhatCouldNotBeRead(t *testing.T) {
	t.Parallel()
	for name, entries := range map[string][]Entry{
		"no jobs":       {{Count: 0}},
		"too few items": {{Count: 2, Items: [][]byte{nil}}},
		"too many jobs": {{Count: maxBunchJobs}, {Count: 1}},
		"too large":     {{Count: 1, Spec: make([]byte, MaxEntryBytes), Parents: []byte("1")}},
	} {
		t.Run(name, func(t *testing.T) {
			defer func() {
				if recover() == nil {
					t.Error("no panic")
				}
			}()
			writeBunch(entries...)
		})
	}
}

func TestUsualBunchIsSmallAndTakesOneRead(t *testing.T) {
	t.Parallel()
	entries := pipelineEntries(1000)
	r, s := openObject(t, writeBunch(entries...))
	for offset, job := range jobsOf(entries) {
		wantJob(t, r, offset, job)
	}
	if len(s.data) > 30*len(entries) || s.reads.Load() != 1 {
		t.Errorf("1000 jobs took %d bytes and %d reads", len(s.data), s.reads.Load())
	}
}

func TestOneItemOfAMillionIsCheap(t *testing.T) {
	if testing.Short() {
		t.Skip("reads a million items")
	}
	t.Parallel()
	array := sampleArray(1_000_000)
	r, s := openObject(t, writeBunch(array))
	const offset = 654_321
	wantJob(t, r, offset, Job{Spec: array.Spec, Parents: array.Parents, Item: array.Items[offset], Index: offset, Count: array.Count})
	if s.reads.Load() > 3 || s.bytesRead.Load() > 128<<10 {
		t.Errorf("read %d of %d bytes in %d reads", s.bytesRead.Load(), len(s.data), s.reads.Load())
	}

	r, s = openObject(t, s.data)
	for offset, item := range array.Items {
		if job, err := r.Job(t.Context(), offset); err != nil || !bytes.Equal(job.Item, item) {
			t.Fatalf("item %d is %q, %v", offset, job.Item, err)
		}
	}
	if blocks := len(r.header.blocks); s.reads.Load() > int64(1+blocks) || keptBytes(r) > cachedBytes {
		t.Errorf("reading %d blocks in order took %d reads and kept %d", blocks, s.reads.Load(), len(r.recent))
	}
}

func keptBytes(r *BunchReader) (total int) {
	for _, b := range r.recent {
		total += b.info.rawBytes
	}
	return total
}

func TestAUsualBunchIsReadOnceHoweverOftenItIsPassedThrough(t *testing.T) {
	t.Parallel()
	entries := make([]Entry, 1000)
	for i := range entries {
		entries[i] = Entry{Count: 1, Spec: noise(byte(i), 600)}
	}
	r, s := openObject(t, writeBunch(entries...))
	for pass := range 10 {
		for offset := pass; offset < len(entries); offset += 10 {
			wantJob(t, r, offset, Job{Spec: entries[offset].Spec, Count: 1})
		}
	}
	if blocks := len(r.header.blocks); blocks <= cachedBlocks || s.reads.Load() > int64(1+blocks) {
		t.Errorf("ten passes through %d blocks took %d reads", blocks, s.reads.Load())
	}
}

func TestHeaderLongerThanTheFirstRead(t *testing.T) {
	t.Parallel()
	meta := noise(1, 2*firstReadBytes)
	w := NewBunchWriter(testKey, meta)
	w.Add(Entry{Count: 1, Spec: []byte("spec")})
	r, _ := openObject(t, w.Finish())
	wantJob(t, r, 0, Job{Spec: []byte("spec"), Count: 1})
	if !bytes.Equal(r.Meta(), meta) {
		t.Error("meta differs")
	}
}

func TestConcurrentReaders(t *testing.T) {
	t.Parallel()
	entries := append(pipelineEntries(1000), sampleArray(10_000))
	r, _ := openObject(t, writeBunch(entries...))
	jobs := jobsOf(entries)
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			for range 200 {
				offset := rand.N(len(jobs))
				wantJob(t, r, offset, jobs[offset])
			}
		})
	}
	wg.Wait()
}

func TestOutageIsNotDamage(t *testing.T) {
	t.Parallel()
	spec := noise(1, 2*firstReadBytes)
	r, s := openObject(t, writeBunch(Entry{Count: 1, Spec: spec}))
	s.fault = errors.New("unreachable")
	_, jobErr := r.Job(t.Context(), 0)
	for _, err := range []error{jobErr, r.Verify(t.Context())} {
		if !errors.Is(err, s.fault) || errors.Is(err, ErrDamaged) {
			t.Errorf("an outage gave %v", err)
		}
	}
	s.fault = nil
	wantJob(t, r, 0, Job{Spec: spec, Count: 1})
}

func BenchmarkBunchWrite(b *testing.B) {
	for _, jobs := range []int{1, 1000} {
		b.Run(fmt.Sprint(jobs), func(b *testing.B) {
			entries := pipelineEntries(jobs)
			var data []byte
			for b.Loop() {
				data = writeBunch(entries...)
			}
			b.ReportMetric(float64(len(entries[jobs-1].Spec)), "bytes/spec")
			b.ReportMetric(float64(len(data))/float64(jobs), "stored/job")
		})
	}
}

func BenchmarkBunchReadOneJob(b *testing.B) {
	data := writeBunch(pipelineEntries(1000)...)
	for b.Loop() {
		r, _ := openObject(b, data)
		if _, err := r.Job(b.Context(), 500); err != nil {
			b.Fatal(err)
		}
	}
}
