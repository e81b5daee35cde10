package main

import (
	"context"
	"fmt"
	"strconv"
	"time"
)

// dispatching is the part of the section sizes that runs the jobs. The other parts only submit them, to one database.
const dispatching = "dispatch"

const baseKiB = 1 << 20

// sizedJob is as bare as a job can be, so that other work does not hide the cost of its size.
func sizedJob(extraKiB int) object {
	return object{"command": []string{"true"}, "resources": object{"memory": strconv.Itoa(baseKiB+extraKiB) + "Ki"}}
}

// measureSizes compares the CPU time of the server and database for jobs that each ask for their own memory, and for
// jobs that all ask for the same. Each run has an empty database, since a database keeps the sizes it has seen.
func measureSizes(ctx context.Context, b *bench, part string) error {
	n := b.size(bulkJobs)
	verb, kind, runner := "submitting", part, b.sizedSubmission
	if part == dispatching {
		verb, kind, runner = "dispatching", onMySQL, b.sizedDispatch
	}
	samples, err := b.inTurns(contender{"own", runner(ctx, kind, n, 1)}, contender{"one", runner(ctx, kind, n, 0)})
	if err != nil {
		return err
	}
	work := fmt.Sprintf("%s %s jobs that each have their own size on %s, CPU against one size",
		verb, formatCount(n), databaseNames[kind])
	cpuSeconds := func(s sample) float64 { return s.cpu.Seconds() }
	b.report(ratioRow(work, "s", valuesOf(samples["own"], cpuSeconds), valuesOf(samples["one"], cpuSeconds)).atMost(2))
	return nil
}

// sizedDispatch returns a run of n jobs, each of which asks for stepKiB more than the one before.
func (b *bench) sizedDispatch(ctx context.Context, kind string, n, stepKiB int) func() (sample, error) {
	u := newUpdate(n, 0, func(i, _ int) object {
		job := sizedJob(i * stepKiB)
		job["job_id"] = i
		return job
	})
	return func() (sample, error) { return b.dispatchRound(ctx, kind, u) }
}

// sizedSubmission is like sizedDispatch, but only submits the jobs, in one request.
func (b *bench) sizedSubmission(ctx context.Context, kind string, n, stepKiB int) func() (sample, error) {
	jobs := make([]object, n)
	for i := range jobs {
		jobs[i] = sizedJob(i * stepKiB)
	}
	body := encode(object{"jobs": jobs})
	return func() (sample, error) {
		s, err := b.serveOn(ctx, kind)
		if err != nil {
			return sample{}, err
		}
		var created reply
		start := time.Now()
		cpu, err := b.cpuDuring(s, func() (err error) {
			created, err = s.create(ctx, body)
			if err != nil {
				return err
			}
			return sleep(ctx, min(b.settle, time.Second)) // Work that was put off counts too.
		})
		if err != nil {
			return sample{}, err
		}
		submitted := sample{jobs: n, elapsed: time.Since(start), cpu: cpu}
		if err := s.verify(ctx, created.batchPath(), n, strconv.Itoa(baseKiB+(n-1)*stepKiB)); err != nil {
			return sample{}, err
		}
		return submitted, b.discard(ctx, s)
	}
}

// cpuDuring returns the CPU time that a server and MySQL use while do runs.
func (b *bench) cpuDuring(s *server, do func() error) (time.Duration, error) {
	before, err := cpuTime(s.PID(), b.mysql.PID())
	if err != nil {
		return 0, err
	}
	if err := do(); err != nil {
		return 0, err
	}
	after, err := cpuTime(s.PID(), b.mysql.PID())
	return after - before, err
}
