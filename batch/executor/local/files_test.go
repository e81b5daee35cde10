//go:build linux || darwin

package local

import (
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"strconv"
	"strings"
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

func (f slowFiles) Open(ctx context.Context, path string) (io.ReadCloser, error) {
	close(f.opening)
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-time.After(f.delay):
		return f.Files.Open(ctx, path)
	}
}

func TestSlowInput(t *testing.T) {
	t.Parallel()
	r := newRig(t, bareMode, Config{})
	a := r.attempt("cat in")
	a.Spec.InputFiles, a.Spec.Timeout = copying("batch://in", "in"), "1.5"
	a.Files = slowFiles{Files: transfertest.Files{"in": {}}, delay: 1600 * time.Millisecond, opening: make(chan struct{})}
	r.start(a).prints("") // the timeout covers only the command

	for _, stop := range []func(*job){func(j *job) { j.cancel() }, func(j *job) { close(j.abort) }} {
		files := slowFiles{Files: transfertest.Files{"in": {}}, delay: time.Hour, opening: make(chan struct{})}
		a.Files = files
		j := r.start(a)
		<-files.opening
		stop(j)
		j.ends(batch.OutcomeCancelled, noCode)
	}
}

func TestAJobWithNoOutputsKeepsWhatItMade(t *testing.T) {
	inModes(t, allModes, Config{}, func(t *testing.T, r *rig) {
		const script = `echo more >>changed; mv moved renamed; touch -r same time; echo text >hidden; touch -r time hidden
			mkdir -p sub/empty; echo hi >sub/out; ln -s same link; mkfifo fifo; touch $TMPDIR/file; exit $CODE`
		input := transfertest.File{Content: "data\n"}
		for _, code := range []int{0, 3} {
			files := transfertest.Files{"in/same": input, "in/changed": input, "in/moved": input, "in/hidden": input}
			want := maps.Clone(files)
			maps.Copy(want, transfertest.Files{
				"jobs/8/changed": {Content: "data\nmore\n"}, "jobs/8/renamed": input, "jobs/8/hidden": {Content: "text\n"},
				"jobs/8/time": {}, "jobs/8/sub/out": {Content: "hi\n"},
			})
			// The change time may be as coarse as a clock tick.
			a := r.attempt("sleep 0.02; " + script)
			a.Files, a.Spec.InputFiles, a.Spec.OutputFiles = files, copying("batch://in", "."), nil
			a.Spec.Env = batch.Env{{Name: "CODE", Value: strconv.Itoa(code)}}
			j := r.start(a).ends(batch.OutcomeExited, code).logs(`not kept: "fifo", "link"`)
			if !maps.Equal(files, want) || !j.result.OutputsCopied {
				t.Errorf("after exit %d the result is %+v, and the batch has %v", code, j.result, files)
			}
		}
	})
}

// fullFiles takes no file.
type fullFiles struct{ transfertest.Files }

func (fullFiles) Put(context.Context, executor.File, io.Reader) error {
	return errors.New("no space left")
}

func TestScratchStaysIfItsFilesCannotBeStored(t *testing.T) {
	work := tree(t)
	r := newRig(t, bareMode, Config{Dir: work})
	a := r.attempt("echo only copy >out")
	a.Files, a.Spec.OutputFiles = fullFiles{}, nil
	j := r.start(a).ends(batch.OutcomeCopyFailed, 0).logs("no space left")
	must(t, r.Close())
	newRig(t, bareMode, Config{Dir: work})

	_, dir, _ := strings.Cut(j.result.Message, "on the server, in ")
	if text, err := os.ReadFile(dir + "/out"); string(text) != "only copy\n" || j.result.OutputsCopied {
		t.Errorf("the result is %+v, and the file holds %q (%v)", j.result, text, err)
	}
}
