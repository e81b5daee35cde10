package main

import (
	"context"
	"fmt"
	"strconv"
	"time"
)

// These are the parts of the section sizes.
const (
	submitting = "submit"
	running    = "run"
)

// measureSizes compares the CPU time of the server and MySQL for jobs that each ask for their own memory, and for
// jobs that all ask for the same. Each run has an empty database, since a database keeps the sizes it has seen.
func measureSizes(ctx context.Context, b *bench, part string) error {
	n := b.size(bulkJobs)
	withMemoryStep := func(step int) func() (sample, error) {
		u := newUpdate(n, 0, func(i, _ int) object {
			resources := object{"memory": strconv.Itoa(1<<20+i*step) + "Ki"}
			return object{"job_id": i, "command": []string{"echo", outputOf(i)}, "resources": resources}
		})
		return func() (sample, error) {
			if part == running {
				return b.dispatchRound(ctx, onMySQL, u)
			}
			return b.uploadForCPU(ctx, u)
		}
	}
	samples, err := b.inTurns(contender{"own", withMemoryStep(1)}, contender{"one", withMemoryStep(0)})
	if err != nil {
		return err
	}
	verb := "submitting"
	if part == running {
		verb = "dispatching"
	}
	work := fmt.Sprintf("%s %s jobs that each have their own size, CPU against one size", verb, formatCount(n))
	cpuSeconds := func(s sample) float64 { return s.cpu.Seconds() }
	b.report(ratioRow(work, "s", valuesOf(samples["own"], cpuSeconds), valuesOf(samples["one"], cpuSeconds)).atMost(2))
	return nil
}

// uploadForCPU goes on counting for a moment after the commit, for any work that was put off.
func (b *bench) uploadForCPU(ctx context.Context, u update) (uploaded sample, err error) {
	s, err := b.serveMySQL(ctx)
	if err != nil {
		return uploaded, err
	}
	cpu, err := b.cpuDuring(s, func() (err error) {
		uploaded, err = s.upload(ctx, u)
		if err != nil {
			return err
		}
		return sleep(ctx, min(b.settle, time.Second))
	})
	if err != nil {
		return uploaded, err
	}
	uploaded.cpu = cpu
	return uploaded, b.discard(ctx, s)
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
