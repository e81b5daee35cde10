// Package leftover decides when the processes that a job's command left running may be killed.
//
// Most of them, such as a server started with `Xvfb &`, can go at once. But a shell does not wait
// for `> >(gzip > out.gz)`, and to kill that process would leave half a file behind a success.
package leftover

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"

	"example.com/sheaf/batch/executor/transfer"
)

const (
	firstPause   = 2 * time.Millisecond
	longestPause = 100 * time.Millisecond
)

// Watch describes a job whose command has ended.
type Watch struct {
	// List returns the ids of the job's live processes.
	List func() []int
	// Scratch is the job's scratch directory, and Plan says what will be copied from it.
	Scratch string
	Plan    transfer.Plan
	// Grace bounds the wait.
	Grace time.Duration
	// Note takes a line for the job's log, if a process is to be killed that may have been of use.
	Note func(message string)
}

// fileID tells a file or a pipe from all others, by whatever name a process knows it.
type fileID struct {
	device, inode uint64
}

// process is what a leftover process is doing at one moment.
type process struct {
	name string
	// running is true if it is using a core or a disk, or waits for its turn to.
	running bool
	// inputPipe is the pipe on its standard input, or nil.
	inputPipe *fileID
	// writtenFiles and writtenPipes are the regular files and the pipes that it has open for writing.
	writtenFiles, writtenPipes []fileID
}

// Await returns nil as soon as the job's leftover processes may be killed. If one is still at work
// on the job's results after the grace period, the error tells users so. If ctx ends first, Await
// returns its error.
//
// While it waits for one process, all the others must live too: they may be feeding it.
func Await(ctx context.Context, w Watch) error {
	watcher := watcher{Watch: w, start: time.Now()}
	pauses := backoff.ExponentialBackOff{InitialInterval: firstPause, MaxInterval: longestPause, Multiplier: 2}
	for {
		pids := w.List()
		if len(pids) == 0 {
			return nil
		}
		seen := watcher.observe(ctx, inspect(pids))
		if ctx.Err() != nil {
			return ctx.Err()
		}
		verdict := decide(seen, w.Grace)
		switch {
		case verdict.wait:
			time.Sleep(pauses.NextBackOff())
		case verdict.failure != "":
			return errors.New(verdict.failure)
		case verdict.note != "":
			w.Note(verdict.note)
			return nil
		default:
			return nil
		}
	}
}

// watcher remembers what earlier looks at the job showed.
type watcher struct {
	Watch
	start time.Time
	// outputs is nil before the first look.
	outputs map[string]outputState
	// changed is the output that was last seen to differ, at changedAt.
	changed   string
	changedAt time.Time
	// busyAt is when a process was last seen running.
	busyAt time.Time
}

type outputState struct {
	id               fileID
	size, modifiedAt int64
}

func (w *watcher) observe(ctx context.Context, processes []process) observation {
	w.readOutputs(ctx)
	seen := observation{waited: time.Since(w.start), reader: findLastReader(processes)}
	for _, p := range processes {
		seen.all = append(seen.all, p.name)
		if p.running {
			seen.busy = append(seen.busy, p.name)
			w.busyAt = time.Now()
		}
	}
	seen.unnamedOutputs = w.Plan.KeepIn != ""
	seen.anyChanged = w.changed != ""
	seen.wasBusy = time.Since(w.busyAt) < quietTime
	seen.writer, seen.output = w.findWriter(processes)
	if seen.writer == "" && time.Since(w.changedAt) < quietTime {
		seen.output = w.changed
	}
	return seen
}

func (w *watcher) readOutputs(ctx context.Context) {
	outputs := map[string]outputState{}
	for name, info := range transfer.ExistingOutputs(ctx, w.Scratch, w.Plan) {
		outputs[name] = outputState{id: identify(info), size: info.Size(), modifiedAt: info.ModTime().UnixNano()}
		if w.outputs != nil && w.outputs[name] != outputs[name] {
			w.changed, w.changedAt = name, time.Now()
		}
	}
	w.outputs = outputs
}

// findWriter returns the names of a process that has an output open for writing, and of that file.
func (w *watcher) findWriter(processes []process) (writer, output string) {
	writers := map[fileID]string{}
	for _, p := range processes {
		for _, file := range p.writtenFiles {
			writers[file] = p.name
		}
	}
	for name, state := range w.outputs {
		if writer, ok := writers[state.id]; ok {
			return writer, name
		}
	}
	return "", ""
}

// findLastReader returns the name of a process that reads from a pipe whose writers have all ended.
// It is working through the last of the command's data, as `sort` does in `> >(sort -o out)`,
// though it may have no output open yet, or write to the log or to a path outside scratch.
func findLastReader(processes []process) string {
	written := map[fileID]bool{}
	for _, p := range processes {
		for _, pipe := range p.writtenPipes {
			written[pipe] = true
		}
	}
	for _, p := range processes {
		if p.inputPipe != nil && !written[*p.inputPipe] {
			return p.name
		}
	}
	return ""
}
