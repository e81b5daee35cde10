package driver_test

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/server/internal/app"
)

// pods keeps attempts alive between drivers, as executor.Durable describes.
type pods struct {
	mu      sync.Mutex
	byID    map[lifecycle.AttemptID]*pod
	created int
	// line is what a pod prints for each leader.
	line string
}

type pod struct {
	output string
	ended  chan struct{}
}

type podRunner struct {
	*pods
	id string
}

func (r podRunner) Info() executor.Info {
	return executor.Info{ID: r.id, Durable: r.pods, Pools: r.pods}
}

func (p *pods) Lead(ctx context.Context, _ func(context.Context, lifecycle.AttemptID) (bool, error)) {
	<-ctx.Done()
}

func (p *pods) Workers(string) (int64, bool) { return 0, false }

func (p *pods) Release(id lifecycle.AttemptID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.byID, id)
}

func (p *pods) Run(ctx context.Context, a executor.Attempt, attemptIO executor.IO) lifecycle.Result {
	p.mu.Lock()
	own := p.byID[a.AttemptID]
	if own == nil {
		own = &pod{ended: make(chan struct{})}
		p.byID[a.AttemptID], p.created = own, p.created+1
	}
	own.output += p.line
	output := own.output
	p.mu.Unlock()
	if a.Spec.Command.Shell == "unschedulable" {
		attemptIO.Waiting("no node has room")
	}
	_, _ = io.WriteString(attemptIO.Log, output)
	select {
	case <-own.ended:
		return exit(0)
	case <-ctx.Done():
		return lifecycle.Result{Outcome: batch.OutcomeCancelled}
	}
}

func (p *pods) outputOf(id lifecycle.AttemptID) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.byID[id].output
}

func (p *pods) count() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.byID)
}

func (p *pods) endAll() (created int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, own := range p.byID {
		close(own.ended)
	}
	return p.created
}

func (h harness) useCluster() {
	// The line is so long that a second leader's log passes a whole part.
	h.pods = &pods{byID: map[lifecycle.AttemptID]*pod{}, line: strings.Repeat("x", 300<<10) + "\n"}
}

func (h harness) logSize(id int64) int64 {
	log, err := h.App.Log(ctx, h.admin, app.LogQuery{BatchID: id, JobID: 1}, nil)
	h.must(err)
	return log.Size()
}

func TestANewLeaderAdoptsAClustersAttempts(t *testing.T) {
	each(t, func(h harness) {
		const line = 300<<10 + 1
		h.useCluster()
		kill := h.driveToKill("a")
		id := h.submit(`{"jobs": [{"command": "wait"}]}`)
		eventually(h, "the log", line, func() int64 { return h.logSize(id) })
		kill()
		second := h.driveOn(h.startServer(h.DatabaseURL), "a")
		eventually(h, "the log after a kill", 2*line, func() int64 { return h.logSize(id) })
		second.stopDriver()
		h.drive()
		eventually(h, "the log after a shutdown", 3*line, func() int64 { return h.logSize(id) })
		if created := h.pods.endAll(); created != 1 {
			h.t.Errorf("%d pods were created", created)
		}
		h.await(id, "Success")
		h.wantOutcomes(id, 1, "exited")
		eventually(h, "the pods left", 0, h.pods.count)
		if size := h.logSize(id); size != 3*line {
			h.t.Errorf("the log has %d bytes, want %d", size, 3*line)
		}
	})
}

func TestANewLeaderCarriesOnACappedLog(t *testing.T) {
	each(t, func(h harness) {
		const line, limit = 300<<10 + 1, 200 << 10
		h.useCluster()
		h.Config.Limits.LogBytes = limit
		readLog := func(id int64) string {
			log, err := h.App.Log(ctx, h.admin, app.LogQuery{BatchID: id, JobID: 1}, nil)
			h.must(err)
			text, err := io.ReadAll(log.Reader(ctx, 0))
			h.must(err)
			return string(text)
		}
		first := h.driveOn(h.startServer(h.DatabaseURL), "a")
		id := h.submit(`{"jobs": [{"command": "wait"}]}`)
		eventually(h, "the note", true, func() bool { return strings.Contains(readLog(id), "held back") })
		live := readLog(id)
		first.stopDriver()
		h.pods.endAll()
		h.driveOn(h.startServer(h.DatabaseURL), "a")
		h.await(id, "Success")

		rest, grew := strings.CutPrefix(readLog(id), live)
		note, end, _ := strings.Cut(rest, "\n")
		leftOut := 2*line - strings.Index(live, "\n[sheaf") - len(end)
		if !grew || len(end) != limit/4 || !strings.HasPrefix(note, fmt.Sprintf("[sheaf: %d bytes are left out", leftOut)) {
			h.t.Errorf("got %.100q and %d more bytes, want a note of %d bytes and the end", note, len(end), leftOut)
		}
	})
}

func TestAClusterSaysWhyAPodWaits(t *testing.T) {
	each(t, func(h harness) {
		h.useCluster()
		h.drive()
		id := h.submit(`{"jobs": [{"command": "unschedulable"}]}`)
		h.wantWaiting(id, 1, batch.WaitingForCluster)
		h.did(h.App.Cancel(ctx, h.admin, id))
		h.await(id, "Cancelled")
		h.wantWaiting(id, 1, "")
		eventually(h, "the pods left", 0, h.pods.count)
	})
}

func TestAPoolAdmitsItsPlannedWorkersAndHoldsUpNoOther(t *testing.T) {
	each(t, func(h harness) {
		h.useCluster()
		h.driverConfig.Pools[0].Cores, h.driverConfig.Pools[0].Scaling = 2, batch.Scaling{MaxWorkers: 3, TargetTime: 1}
		h.driveOn(h.startServer(h.DatabaseURL), "a")
		id := h.submit(`{"jobs": [{"command": "wait", "array": {"count": 50}}, {"command": "wait", "resources": {"pool": "highmem"}}]}`)
		h.awaitCounts(id, batch.Counts{Running: 3*2 + 1, Ready: 44})
		h.await(h.submit(`{"priority": -100, "jobs": [{"command": "wait", "resources": {"pool": "highcpu"}}]}`), "Running")
		h.awaitCounts(id, batch.Counts{Running: 7, Ready: 44})
		h.wantWaiting(id, 50, batch.WaitingForCapacity)
	})
}

func TestAPoolAdmitsNoMoreThanItsWorkersHaveGPUsOrDiskFor(t *testing.T) {
	each(t, func(h harness) {
		h.useCluster()
		for i := range 2 {
			h.driverConfig.Pools[i].Scaling = batch.Scaling{MaxWorkers: 2, TargetTime: 1}
		}
		h.driverConfig.Pools[1].GPU = 3
		h.driveOn(h.startServer(h.DatabaseURL), "a")
		gpus := h.submit(`{"jobs": [{"command": "wait", "array": {"count": 20}, "resources": {"gpu": 1}}]}`)
		disks := h.submit(`{"jobs": [{"command": "wait", "array": {"count": 20}, "resources": {"storage": "400Gi"}}]}`)
		h.awaitCounts(gpus, batch.Counts{Running: 6, Ready: 14})
		h.awaitCounts(disks, batch.Counts{Running: 5, Ready: 15})
	})
}

func TestJobsOfAPoolThatLeftTheConfigWaitForIt(t *testing.T) {
	each(t, func(h harness) {
		h.useCluster()
		id := h.submit(`{"jobs": [{"command": "wait", "array": {"count": 3}, "resources": {"pool": "highcpu"}}, {"command": "wait"}]}`)
		all := h.driverConfig.Pools
		h.driverConfig.Pools = all[:2]
		without := h.driveOn(h.startServer(h.DatabaseURL), "a")
		h.awaitCounts(id, batch.Counts{Running: 1, Ready: 3})
		without.stopDriver()
		h.driverConfig.Pools = all
		h.driveOn(h.startServer(h.DatabaseURL), "a")
		h.awaitCounts(id, batch.Counts{Running: 4})
	})
}
