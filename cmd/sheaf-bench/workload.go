package main

// The jobs, sizes and connections here are those that Hail Batch was measured with. Changing
// them, or the floor, ends that comparison.

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"time"
)

const (
	bunchSize         = 1000
	bulkJobs          = 100_000
	bulkConnections   = 6
	singleJobs        = 2000
	singleConnections = 16
)

const script = `set -euo pipefail; mkdir -p /io/work/%06[1]d && cd /io/work/%06[1]d && ` +
	`bcftools view --threads 1 -r chr1:%06[1]d000-%06[1]d999 -Oz -o shard.vcf.gz /io/inputs/cohort.vcf.gz && ` +
	`tabix -p vcf shard.vcf.gz && ` +
	`python3 /opt/pipeline/qc.py --input shard.vcf.gz --min-depth 10 --output "/io/out/qc-%06[1]d.tsv"`

type object = map[string]any

// spec is the i-th job of an update, without its id and parents.
func spec(i int) object {
	return object{
		"image":      "ubuntu:24.04",
		"command":    []string{"/bin/bash", "-c", fmt.Sprintf(script, i)},
		"resources":  object{"cpu": "1", "memory": "standard"},
		"env":        []object{{"name": "SHARD", "value": strconv.Itoa(i)}, {"name": "REFERENCE", "value": "GRCh38"}},
		"attributes": object{"name": fmt.Sprintf("job-%06d", i), "stage": fmt.Sprintf("stage-%d", (i-1)%10)},
	}
}

// outputOf is a text that only the i-th spec has.
func outputOf(i int) string { return fmt.Sprintf("qc-%06d.tsv", i) }

// hasParent makes chains of ten: every job but a chain's first follows the job before it.
func hasParent(i int) bool { return i%10 != 1 }

// chainedJob is the i-th job of an update that follows `before` earlier jobs.
func chainedJob(i, before int) object {
	j := spec(i)
	j["job_id"] = before + i
	if hasParent(i) {
		j["parent_ids"] = []int{before + i - 1}
	}
	return j
}

func encode(v any) []byte {
	var b bytes.Buffer
	e := json.NewEncoder(&b)
	e.SetEscapeHTML(false)
	if err := e.Encode(v); err != nil {
		panic(err) // Only this program's own maps, strings and numbers come here.
	}
	return b.Bytes()
}

func oneJobBatch() []byte {
	return encode(object{"project": "default", "jobs": []object{chainedJob(1, 0)}})
}

// An update is encoded beforehand, so that the client's work stays out of the time.
type update struct {
	jobs, before int
	bunches      [][]byte
}

func newUpdate(jobs, before int, job func(i, before int) object) update {
	u := update{jobs: jobs, before: before}
	for first := 1; first <= jobs; first += bunchSize {
		var bunch []object
		for i := first; i < first+bunchSize && i <= jobs; i++ {
			bunch = append(bunch, job(i, before))
		}
		u.bunches = append(u.bunches, encode(bunch))
	}
	return u
}

func (b *bench) bulkUpdate() update { return newUpdate(b.size(bulkJobs), 0, chainedJob) }

// upload times a new batch from its creation to its commit.
func (c client) upload(ctx context.Context, u update) (sample, error) {
	start := time.Now()
	created, err := c.create(ctx, encode(object{"project": "default", "n_jobs": u.jobs}))
	if err != nil {
		return sample{}, err
	}
	batch := created.batchPath()
	return c.uploadAndCommit(ctx, u, start, batch, batch+"/jobs", batch+"/commit")
}

// uploadInto times a further update of a batch, from its opening to its commit.
func (c client) uploadInto(ctx context.Context, batch string, u update) (sample, error) {
	start := time.Now()
	opened, err := c.call(ctx, http.MethodPost, batch+"/updates", encode(object{"n_jobs": u.jobs}))
	if err != nil {
		return sample{}, err
	}
	bunchPath := fmt.Sprintf("%s/jobs?update=%d", batch, opened.UpdateID)
	commitPath := fmt.Sprintf("%s/updates/%d/commit", batch, opened.UpdateID)
	return c.uploadAndCommit(ctx, u, start, batch, bunchPath, commitPath)
}

// postBunches sends an update's bunches in parallel, and returns the time of each request in ms.
func (c client) postBunches(ctx context.Context, path string, u update) ([]float64, error) {
	return inParallel(ctx, bulkConnections, len(u.bunches), func(i int) error { return c.post(ctx, path, u.bunches[i]) })
}

func (c client) uploadAndCommit(
	ctx context.Context, u update, start time.Time, batch, bunchPath, commitPath string,
) (s sample, err error) {
	s = sample{jobs: u.jobs, batch: batch}
	s.latencies, err = c.postBunches(ctx, bunchPath, u)
	if err != nil {
		return s, err
	}
	uploaded := time.Now()
	if err := c.post(ctx, commitPath, nil); err != nil {
		return s, err
	}
	s.elapsed = time.Since(start)
	s.commit = time.Since(uploaded)
	return s, c.verify(ctx, batch, u.before+u.jobs, outputOf(u.jobs))
}

// singles times n batches of one job, each in one request.
func (c client) singles(ctx context.Context, n int) (sample, error) {
	body := oneJobBatch()
	start := time.Now()
	latencies, err := inParallel(ctx, singleConnections, n, func(int) error { return c.post(ctx, "/batches", body) })
	return sample{jobs: n, elapsed: time.Since(start), latencies: latencies}, err
}
