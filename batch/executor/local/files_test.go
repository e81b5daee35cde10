//go:build linux || darwin

package local

import (
	"context"
	"io"
	"maps"
	"testing"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/executor/transfer/transfertest"
	"example.com/sheaf/specstore/storetest"
)

func copying(from, to string) []batch.FileCopy { return []batch.FileCopy{{From: from, To: to}} }

func TestFileSteps(t *testing.T) {
	emulator, bucket := storetest.FakeGCS(t)
	inModes(t, allModes, Config{GCSEmulator: emulator}, func(t *testing.T, r *rig) {
		script := transfertest.File{Content: `echo hi >in/made; mkdir out; ln -s "$SHEAF_IO/in/made" out/link; cp in/run out`, Executable: true}
		files, folder := transfertest.Files{"tools/run": script}, "gs://"+bucket+"/"+r.name
		a := r.argv("in/run")
		a.Files, a.Spec.InputFiles = files, copying("batch://tools", "/io/in")
		a.Spec.OutputFiles = append(copying("out", "batch://result"), copying("out", folder)...)
		r.start(a).prints("")
		if want := (transfertest.Files{"tools/run": script, "result/run": script, "result/link": {Content: "hi\n"}}); !maps.Equal(files, want) {
			t.Errorf("the batch has %v, want %v", files, want)
		}

		a = r.attempt("cat got")
		a.Spec.InputFiles = copying(folder+"/link", "got")
		r.start(a).prints("hi\n")
	})
}

func TestFailedStepSkipsTheRest(t *testing.T) {
	r, files := newRig(t, bareMode, Config{}), transfertest.Files{}
	a := r.attempt("touch out; exit 3")
	a.Files, a.Spec.OutputFiles = files, copying("out", "batch://out")
	r.start(a).ends(batch.OutcomeExited, 3)

	a.Spec.Command.Shell = "printf partial"
	r.start(a).ends(batch.OutcomeCopyFailed, 0).logs("partial\nsheaf: copying the output \"out\"")

	a.Spec.Command.Shell, a.Spec.InputFiles = "echo ran; touch out", copying("batch://missing", "in")
	j := r.start(a).ends(batch.OutcomeCopyFailed, noCode).logs("batch://missing")
	if j.output() != "sheaf: "+j.result.Message+"\n" || len(files) > 0 {
		t.Errorf("the log is %q, and the batch has %v", j.output(), files)
	}
}

func TestAlwaysCopyOutput(t *testing.T) {
	r := newRig(t, bareMode, Config{})
	for _, c := range []struct {
		end     string
		timeout batch.Duration
		outcome batch.Outcome
		code    int
	}{{"exit 3", "", batch.OutcomeExited, 3}, {"exec sleep 300", "2", batch.OutcomeTimedOut, noCode}} {
		a, files := r.attempt("echo half >out; "+c.end), transfertest.Files{}
		a.Files, a.Spec.AlwaysCopyOutput, a.Spec.Timeout = files, true, c.timeout
		a.Spec.OutputFiles = append(copying("never-made", "batch://other"), copying("out", "batch://out")...)
		r.start(a).ends(c.outcome, c.code).logs(`sheaf: copying the output "never-made"`)
		if want := (transfertest.Files{"out": {Content: "half\n"}}); !maps.Equal(files, want) {
			t.Errorf("after %q the batch has %v, want %v", c.end, files, want)
		}
	}
}

// slowFiles opens an empty file after a delay.
type slowFiles struct {
	transfertest.Files
	delay   time.Duration
	opening chan struct{}
}

func (f slowFiles) Open(ctx context.Context, path string) (io.ReadCloser, executor.File, error) {
	close(f.opening)
	select {
	case <-ctx.Done():
		return nil, executor.File{}, ctx.Err()
	case <-time.After(f.delay):
		return transfertest.Files{path: {}}.Open(ctx, path)
	}
}

func TestSlowInput(t *testing.T) {
	t.Parallel()
	r := newRig(t, bareMode, Config{})
	a := r.attempt("cat in")
	a.Spec.InputFiles, a.Spec.Timeout = copying("batch://in", "in"), "1.5"
	a.Files = slowFiles{delay: 1600 * time.Millisecond, opening: make(chan struct{})}
	r.start(a).prints("") // the timeout covers only the command

	for _, stop := range []func(*job){func(j *job) { j.cancel() }, func(j *job) { close(j.abort) }} {
		files := slowFiles{delay: time.Hour, opening: make(chan struct{})}
		a.Files = files
		j := r.start(a)
		<-files.opening
		stop(j)
		j.ends(batch.OutcomeCancelled, noCode)
	}
}
