package local

import (
	"os"
	"testing"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor/transfer/transfertest"
)

// withOutput returns an attempt whose output is the file or folder "out", and where that is copied to.
func (r *rig) withOutput(script string) (testAttempt, transfertest.Files) {
	a, files := r.attempt(script), transfertest.Files{}
	a.Files, a.Spec.OutputFiles = files, copying("out", "batch://out")
	return a, files
}

func TestOutputsWaitForTheirWriters(t *testing.T) {
	inModes(t, allModes, Config{KillGrace: time.Hour}, func(t *testing.T, r *rig) {
		t.Parallel()
		for script, name := range map[string]string{
			"{ sleep 0.2; echo whole; } >out &": "out",
			"for part in w h o l e; do sleep 0.02; printf $part >>out; done >/dev/null && echo >>out &": "out",
			"echo whole > >(sleep 0.2; cat >out)":                                                       "out",
			"{ sleep 0.2; echo whole; } | cat >out &":                                                   "out",
			"mkdir out; { sleep 0.2; echo whole; } >real & ln -s ../real out/link":                      "out/link",
		} {
			a, files := r.withOutput(script)
			r.start(a).prints("")
			if got := files[name].Content; got != "whole\n" {
				t.Errorf("after %q the output is %q", script, got)
			}
		}
	})
}

func TestLastDataReachesTheLogAndTheMachine(t *testing.T) {
	dir := tree(t)
	r := newRig(t, adminMode, Config{KillGrace: time.Hour})
	r.start(r.attempt("exec > >(sleep 0.2; tee "+dir+"/log); echo last words; exit 3")).ends(batch.OutcomeExited, 3).logs("last words")
	if got, err := os.ReadFile(dir + "/log"); string(got) != "last words\n" {
		t.Errorf("the file holds %q (%v)", got, err)
	}
}

func TestAWriterThatMustBeKilledFailsTheJob(t *testing.T) {
	inModes(t, allModes, Config{KillGrace: 100 * time.Millisecond}, func(t *testing.T, r *rig) {
		sleep := sleeper()
		a, files := r.withOutput("exec 3>out; echo half >&3; " + sleep + " &")
		r.start(a).ends(batch.OutcomeCopyFailed, 0).logs(`still writing the output "out"`)
		wantGone(t, sleep)
		if len(files) > 0 {
			t.Errorf("the batch has %v", files)
		}

		a.Spec.Command.Shell += " exit 3"
		r.start(a).ends(batch.OutcomeExited, 3).logs("still writing")
	})
}

// With an hour's grace, these would outlast the test if they were waited for.
func TestOtherLeftoversAreStoppedAtOnce(t *testing.T) {
	inModes(t, allModes, Config{KillGrace: time.Hour}, func(t *testing.T, r *rig) {
		t.Parallel()
		sleep := sleeper()
		for _, leftover := range []string{sleep, sleep + " >server.log", sleep + " <out", sleep + " | cat", "while :; do :; done"} {
			a, files := r.withOutput("echo whole >out; " + leftover + " &")
			r.start(a).succeeds()
			wantGone(t, sleep)
			if got := files["out"].Content; got != "whole\n" {
				t.Errorf("after %q the output is %q", leftover, got)
			}
		}
	})
}

func TestCancelEndsTheWaitForAWriter(t *testing.T) {
	inModes(t, allModes, Config{KillGrace: time.Hour}, func(t *testing.T, r *rig) {
		sleep := sleeper()
		a, _ := r.withOutput("exec 3>out; (sleep 0.1; echo alone; exec " + sleep + ") &")
		j := r.start(a).await("alone")
		close(j.abort)
		j.ends(batch.OutcomeCancelled, noCode)
		wantGone(t, sleep)
	})
}
