// Package leftover decides when the processes that a job's command left running may be killed.
//
// Most of them, such as a server started with `Xvfb &`, can go at once. But a shell does not wait
// for `> >(gzip > out.gz)`, and to kill that process would leave half a file behind a success.
package leftover

import (
	"context"
	"fmt"
	"slices"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor/transfer"
)

const (
	// startTime is how long a process that is running may take to open its files. One that was
	// forked just before the command ended does not yet show what it is for.
	startTime = 500 * time.Millisecond

	firstPause   = 2 * time.Millisecond
	longestPause = 100 * time.Millisecond
)

// Watch describes a job whose command has ended.
type Watch struct {
	// List returns the ids of the job's live processes.
	List func() []int
	// Scratch is the job's scratch directory, and Outputs is what will be copied from it.
	Scratch string
	Outputs []batch.FileCopy
	// Grace bounds the wait.
	Grace time.Duration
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
	start := time.Now()
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		pids := w.List()
		if len(pids) == 0 {
			return nil
		}
		processes := inspect(pids)
		writer, output := w.findWriter(ctx, processes)
		reader := findLastReader(processes)
		running := slices.ContainsFunc(processes, func(p process) bool { return p.running })
		waited := time.Since(start)

		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case writer == "" && reader == "" && (!running || waited > startTime):
			return nil
		case waited < w.Grace:
			time.Sleep(pause)
		case writer != "":
			return w.stillWorking(writer, "writing the output "+batch.Quote(output))
		case reader != "" && running:
			return w.stillWorking(reader, "working on what the command had piped to it")
		default:
			return nil // it is idle, and merely never read its input to the end
		}
	}
}

func (w Watch) stillWorking(name, work string) error {
	return fmt.Errorf("the process %s was still %s %s after the command had ended, and was killed; "+
		"make the command wait for it, as with `wait`, or stop it", batch.Quote(name), work, w.Grace)
}

// findWriter returns the names of a process that has an output open for writing, and of that file.
func (w Watch) findWriter(ctx context.Context, processes []process) (writer, output string) {
	writers := map[fileID]string{}
	for _, p := range processes {
		for _, file := range p.writtenFiles {
			writers[file] = p.name
		}
	}
	if len(writers) == 0 {
		return "", ""
	}
	for name, info := range transfer.ExistingOutputs(ctx, w.Scratch, w.Outputs) {
		if writer, ok := writers[identify(info)]; ok {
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
