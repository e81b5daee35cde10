//go:build linux || darwin

package local

import (
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"

	"example.com/sheaf/batch"
)

// variables runs `env` as the attempt's command.
func (r *rig) variables(a testAttempt) map[string]string {
	r.t.Helper()
	a.Spec.Command = batch.Command{Argv: []string{"env"}}
	vars := map[string]string{}
	for line := range strings.Lines(r.start(a).succeeds().output()) {
		name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "=")
		vars[name] = value
	}
	return vars
}

func TestEnvironment(t *testing.T) {
	t.Setenv("PASSED", "server")
	t.Setenv("REPLACED", "server")
	t.Setenv("PRIVATE", "server")
	inModes(t, allModes, Config{PassEnv: []string{"PASSED", "REPLACED", "UNSET"}, GPUs: new(0)}, func(t *testing.T, r *rig) {
		a := r.attempt("")
		a.Granted.CoresMcpu = 3500
		a.Spec.Env = batch.Env{
			{Name: "REPLACED", Value: "first"}, {Name: "REPLACED", Value: "spec"}, {Name: "SHEAF_JOB_ID", Value: "forged"},
			{Name: "-odd.name", Value: `a "b" ${PATH} \n #`}, {Name: "EMPTY"}, {Name: "MKL_NUM_THREADS", Value: "7"},
		}
		got := r.variables(a)
		for name, want := range map[string]string{
			"-odd.name": `a "b" ${PATH} \n #`, "EMPTY": "", "PASSED": "server", "PATH": os.Getenv("PATH"), "REPLACED": "spec",
			"SHEAF_ATTEMPT": "2", "SHEAF_BATCH_ID": "7", "SHEAF_JOB_ID": "8", "SHEAF_CPUS": "3", "SHEAF_MEMORY_BYTES": "268435456",
			"OMP_NUM_THREADS": "3", "OPENBLAS_NUM_THREADS": "3", "MKL_NUM_THREADS": "7",
		} {
			if value, ok := got[name]; !ok || value != want {
				t.Errorf("%s is %q (set: %t), want %q", name, value, ok, want)
			}
		}
		for _, name := range []string{"PRIVATE", "UNSET", visibleDevicesVar} {
			if value, ok := got[name]; ok {
				t.Errorf("%s is %q, want it unset", name, value)
			}
		}

		a.Spec.Env = batch.Env{{Name: "OMP_NUM_THREADS", Value: "1"}}
		if got := r.variables(a)["OPENBLAS_NUM_THREADS"]; got != "1" {
			t.Errorf("with one thread for OpenMP, OpenBLAS has %q", got)
		}

		a = r.attempt("echo ok")
		a.Spec.Env = batch.Env{{Name: "PATH", Value: "/nowhere"}}
		r.start(a).prints("ok\n")
		a.Spec.Command.Argv = []string{"true"}
		r.start(a).ends(batch.OutcomeExited, 127)
	})
}

func TestHomeTmpUserAndLocale(t *testing.T) {
	home := tree(t)
	t.Setenv("HOME", home)
	inModes(t, allModes, Config{}, func(t *testing.T, r *rig) {
		for range 2 { // The second job finds nothing of the first's, unless the home is the server's.
			r.holds(r.attempt(""),
				`test "$USER" = "$(id -un)"`,
				`text=é; test ${#text} = 1`,
				`test -z "$(ls -A "$TMPDIR/")" && touch "$TMPDIR/file"`,
				`test ${#TMPDIR} -le 60`,
				`test "$HOME" = `+home+` || test -z "$(ls -A ~)"`,
				`mkdir -p ~/.cache && test -z "$(ls -A)"`)
		}
		if usesServers := r.variables(r.attempt(""))["HOME"] == home; usesServers != r.admin {
			t.Errorf("the job has the server's home: %t", usesServers)
		}
	})
}

func TestAServerWithoutAHomeGivesAPrivateOne(t *testing.T) {
	t.Setenv("HOME", "/nonexistent")
	inModes(t, []mode{adminMode, bareMode}, Config{}, func(_ *testing.T, r *rig) {
		r.holds(r.attempt(""), `test "$HOME" != /nonexistent && touch ~/file`)
	})
}

func TestJobsThatShareTmpHaveDifferentProcessIDs(t *testing.T) {
	r := newRig(t, adminMode, Config{})
	first := r.start(r.attempt("echo $$; sleep 600")).await("\n")
	second := r.start(r.attempt("echo $$")).succeeds()
	if first.output() == second.output() {
		t.Errorf("both jobs are process %s", first.output())
	}
	first.cancel()
	first.ends(batch.OutcomeCancelled, noCode)
}

func TestEachJobHasItsOwnGPUs(t *testing.T) {
	t.Setenv(visibleDevicesVar, "4,5,GPU-8f6e")
	r := newRig(t, bareMode, Config{})
	withGPUs := func(count int, script string) testAttempt {
		a := r.attempt(`echo "[$CUDA_VISIBLE_DEVICES]"; ` + script)
		a.Granted.GPU = count
		return a
	}
	first := r.start(withGPUs(2, "sleep 600")).await("[4,5]")
	r.start(withGPUs(1, "")).prints("[GPU-8f6e]\n")
	r.start(withGPUs(0, "")).prints("[]\n")
	r.start(withGPUs(2, "")).ends(batch.OutcomeError, noCode).logs("--gpus")
	first.cancel()
	first.ends(batch.OutcomeCancelled, noCode)

	a := withGPUs(3, "")
	a.Spec.Env = batch.Env{{Name: visibleDevicesVar, Value: "0"}}
	r.start(a).prints("[4,5,GPU-8f6e]\n")

	_, err := New(Config{Dir: t.TempDir(), GPUs: new(4)}, slog.New(slog.DiscardHandler))
	if err == nil || !strings.Contains(err.Error(), "CUDA_VISIBLE_DEVICES lists 3") {
		t.Errorf("with more GPUs than the server may use: %v", err)
	}
}

func TestTheMachinesGPUsAreCounted(t *testing.T) {
	const listing = "GPU 0: A100 (UUID: GPU-1)\n  MIG 1g.5gb Device 0: (UUID: MIG-1)\nGPU 1: A100 (UUID: GPU-2)\n"
	t.Setenv(visibleDevicesVar, "")
	must(t, os.Unsetenv(visibleDevicesVar))
	bin := tree(t, "nvidia-smi", "#!/bin/sh\nprintf '"+listing+"'\n")
	must(t, os.Chmod(bin+"/nvidia-smi", 0o755))

	for path, want := range map[string][]string{bin: {"0", "1"}, "/nowhere": {}} {
		t.Setenv("PATH", path)
		if got, err := findGPUs(nil); err != nil || !slices.Equal(got, want) {
			t.Errorf("with PATH=%s: %q (%v), want %q", path, got, err, want)
		}
	}
}
