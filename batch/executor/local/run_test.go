//go:build linux || darwin

package local

import (
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
)

func TestExitCodes(t *testing.T) {
	inModes(t, allModes, Config{}, func(_ *testing.T, r *rig) {
		r.start(r.argv("true")).prints("")
		r.start(r.attempt("exit 1")).ends(batch.OutcomeExited, 1)
		r.start(r.attempt("echo 'bwrap: execvp x: No such file or directory'; exit 1")).ends(batch.OutcomeExited, 1)
		r.start(r.attempt("exit 137")).ends(batch.OutcomeExited, 137)
		r.start(r.attempt("kill -9 $$")).ends(batch.OutcomeExited, 137)
		r.start(r.attempt("kill -TERM $$")).ends(batch.OutcomeExited, 143)
		r.start(r.attempt("trap '' TERM; kill 0; echo spared")).prints("spared\n")
		for _, missing := range []string{"no-such-program", "./no-such-program", "--version", "a=b"} {
			r.start(r.argv(missing)).ends(batch.OutcomeExited, 127).logs(missing)
		}
		r.start(r.argv("/etc/passwd")).ends(batch.OutcomeExited, 126).logs("/etc/passwd", "ermission denied")
		r.start(r.argv("true", strings.Repeat("x", 2<<20))).ends(batch.OutcomeError, noCode).logs("too long")
	})
}

func TestOutputIsMergedAndUntouched(t *testing.T) {
	inModes(t, allModes, Config{}, func(_ *testing.T, r *rig) {
		r.start(r.attempt(`cat; printf 'a\377\000'; printf b >&2; printf 'c\r' >/dev/stderr`)).prints("a\xff\x00bc\r")
		r.start(r.argv("printf", "%s|", "$HOME", "", "a b")).prints("$HOME||a b|")
	})
}

type countingLog struct {
	bytes int64
	pause time.Duration // on the first write
}

func (c *countingLog) Write(p []byte) (int, error) {
	if c.bytes == 0 {
		time.Sleep(c.pause)
	}
	c.bytes += int64(len(p))
	return len(p), nil
}

func TestMuchOutputTakesLittleMemory(t *testing.T) {
	r, log := newRig(t, bareMode, Config{}), &countingLog{}
	a := r.attempt("dd if=/dev/zero bs=1048576 count=512 2>/dev/null")
	a.Log = log
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	r.start(a).succeeds()
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; log.bytes != 512<<20 || allocated > 32<<20 {
		t.Errorf("logged %d bytes and allocated %d", log.bytes, allocated)
	}
}

func TestSlowLogLosesNothing(t *testing.T) {
	t.Parallel()
	r, log := newRig(t, bareMode, Config{}), &countingLog{pause: pipeWait + 300*time.Millisecond}
	a := r.attempt("printf a; sleep 0.05; printf bc")
	var warnings strings.Builder
	a.Log, r.log = log, slog.New(slog.NewTextHandler(&warnings, nil))
	if r.start(a).succeeds(); log.bytes != 3 || warnings.Len() > 0 {
		t.Errorf("logged %d bytes, want 3; the server warned: %s", log.bytes, &warnings)
	}
}

func TestScratchIsFreshAndThenRemoved(t *testing.T) {
	inModes(t, allModes, Config{}, func(t *testing.T, r *rig) {
		outside := tree(t, "kept", "")
		for _, mess := range []string{"touch left", "touch $TMPDIR/left", "chmod 500 .", "mkdir -p a/b; ln -s " + outside + " a/b/link; chmod 0 a/b a ."} {
			r.holds(r.attempt(""), `test "$(pwd -P)" = "$SHEAF_IO"`, `test -z "$(ls -A)$(ls -A $TMPDIR)"`, mess)
			if left, err := os.ReadDir(r.scratches.dir); err != nil || len(left) > 2*len(r.scratches.idle) {
				t.Errorf("after %q there is %v (%v)", mess, left, err)
			}
		}
		if !exists(filepath.Join(outside, "kept")) {
			t.Error("the removal followed a link")
		}
	})
}

func TestJobsAtOnceDoNotMix(t *testing.T) {
	inModes(t, allModes, Config{}, func(_ *testing.T, r *rig) {
		var jobs []*job
		for id := range 24 {
			a := r.attempt("echo $SHEAF_JOB_ID >>id; cat id")
			a.JobID = int64(id)
			jobs = append(jobs, r.start(a))
		}
		for id, j := range jobs {
			j.prints(strconv.Itoa(id) + "\n")
		}
	})
}

func TestWhoMayRun(t *testing.T) {
	r := newRig(t, bareMode, Config{})
	if want := lifecycle.MemoryNotEnforced | lifecycle.NoSandbox; r.Info().Caveats != want {
		t.Errorf("the caveats are %v", r.Info().Caveats.Notes())
	}
	a := r.attempt("echo ran")
	a.Admin = false
	r.start(a).ends(batch.OutcomeError, noCode).logs("only administrators' jobs", errLacking.Error(), "executor.allow_unsandboxed")

	r = newRig(t, bareMode, Config{AllowUnsandboxed: true, GPUs: new(1)})
	r.start(a).prints("ran\n")
	a.Granted.GPU = 1
	r.start(a).ends(batch.OutcomeError, noCode).logs("GPU")
	a.Admin = true
	r.start(a).prints("ran\n")
}

func TestSlots(t *testing.T) {
	cfg := Config{Dir: t.TempDir(), Mcpu: 1500}
	first, second := newRig(t, bareMode, cfg), newRig(t, bareMode, cfg)
	if first.Info().ID == second.Info().ID || first.Info().Mcpu != 1500 || first.Info().MemoryBytes <= 0 {
		t.Errorf("two executors are %+v and %+v", first.Info(), second.Info())
	}
	other := second.start(second.attempt("echo ready; sleep 600")).await("ready")
	running := first.start(first.attempt("echo ready; sleep 600")).await("ready")
	must(t, first.Close())
	running.ends(batch.OutcomeLost, noCode)
	first.start(first.attempt("true")).ends(batch.OutcomeLost, noCode)
	if next := newRig(t, bareMode, cfg); next.Info().ID != first.Info().ID {
		t.Errorf("the successor is %s, want %s", next.Info().ID, first.Info().ID)
	}
	other.cancel()
	other.ends(batch.OutcomeCancelled, noCode)
}

// BenchmarkTrue sets an attempt beside the same command started by hand, with no sandbox, in turns, so that both
// meet the same load.
func BenchmarkTrue(b *testing.B) {
	for _, m := range allModes {
		b.Run(m.name, func(b *testing.B) {
			r := newRig(b, m, Config{})
			a, argv := r.argv("/bin/true"), []string{"/bin/true"}
			a.Log = io.Discard
			var ours, bare []time.Duration
			for b.Loop() {
				start := time.Now()
				if result := r.Run(b.Context(), a.Attempt, a.IO); result.State() != batch.Success {
					b.Fatal(result)
				}
				ours, start = append(ours, time.Since(start)), time.Now()
				_, err := exec.Command(argv[0], argv[1:]...).Output()
				must(b, err)
				bare = append(bare, time.Since(start))
			}
			for unit, times := range map[string][]time.Duration{"median-µs/attempt": ours, "median-µs/bare": bare} {
				slices.Sort(times)
				b.ReportMetric(float64(times[len(times)/2].Microseconds()), unit)
			}
		})
	}
}

func TestACopiedWorkFolderHasAnotherID(t *testing.T) {
	original, copied := t.TempDir(), t.TempDir()
	first := newRig(t, bareMode, Config{Dir: original})
	must(t, os.CopyFS(copied, os.DirFS(original)))
	if second := newRig(t, bareMode, Config{Dir: copied}); second.Info().ID == first.Info().ID {
		t.Errorf("both executors are %s", first.Info().ID)
	}
}
