package local

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/executor/transfer/transfertest"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/shortage"
)

// twoMi prints twice what the jobs of these tests may store.
const twoMi = "head -c 2097152 /dev/urandom"

func (r *rig) withStorage(script string) testAttempt {
	a := r.attempt(script)
	a.Granted.StorageBytes = 1 << 20
	return a
}

func TestAJobThatOutgrowsItsStorageFails(t *testing.T) {
	inModes(t, []mode{adminMode, confinedMode, bareMode}, Config{}, func(t *testing.T, r *rig) {
		scripts := []string{
			twoMi + ` >big; sleep 600`,
			`trap '' TERM; exec 3>gone; rm gone; ` + twoMi + ` >&3; sleep 600`,
			// These end before the enforcer has looked at them.
			twoMi + ` >big`,
			twoMi + ` >"$TMPDIR/big"; exit 3`,
			`mkdir -p a/b; cd a/b; touch $(seq 300)`,
		}
		if !r.admin {
			scripts = append(scripts, twoMi+` >"$HOME/big"`)
		}
		var jobs []*job
		for _, script := range scripts {
			jobs = append(jobs, r.start(r.withStorage(script)))
		}
		for _, j := range jobs {
			j.ends(batch.OutcomeOverLimit, 137).logs("storage limit of 1Mi; raise resources.storage")
		}
		// Neither a second name nor a hole takes any room.
		r.start(r.withStorage(`head -c 1048576 /dev/urandom >full; ln full twin; truncate -s 1G sparse`)).succeeds()
		// XFS allocates such space past the end of a file by itself.
		r.start(r.withStorage(`head -c 1048576 /dev/urandom >full; fallocate --keep-size -l 2M full`)).succeeds()
	})
}

func TestInputsCountAsStorageAndNoOutputIsKept(t *testing.T) {
	r := newRig(t, bareMode, Config{})
	files := transfertest.Files{"big": {Content: strings.Repeat("x", 2<<20)}}
	a := r.withStorage("touch out")
	a.Files, a.Spec.InputFiles = files, copying("batch://big", "big")
	a.Spec.OutputFiles, a.Spec.AlwaysCopyOutput = copying("big", "batch://copy"), true
	r.start(a).ends(batch.OutcomeOverLimit, 137)
	if len(files) != 1 {
		t.Errorf("the batch has %d files, want only the input", len(files))
	}
}

func TestOnlyANonAdministratorsJobHasDefaultLimits(t *testing.T) {
	cfg := Config{DefaultStorageBytes: 1 << 20, MaxProcesses: 8}
	// Unlike bash, sh gives up at the first fork that fails.
	const forks = `sh -c 'for i in $(seq 30); do sleep 600 & echo started; done'`

	r := newRig(t, adminMode, cfg)
	r.start(r.attempt(twoMi + " >big; " + forks)).succeeds()

	r = newRig(t, confinedMode, cfg)
	r.start(r.attempt(twoMi+" >big")).ends(batch.OutcomeOverLimit, 137).logs("1Mi; that is the default")
	r.start(r.withStorage("sleep 0 | sleep 0 | sleep 0")).succeeds()
	asksForMore := r.attempt(twoMi + " >big")
	asksForMore.Granted.StorageBytes = 3 << 20
	r.start(asksForMore).succeeds()
	j := r.start(r.attempt(forks)).ends(batch.OutcomeOverLimit, 137).logs("limit of 8 processes")
	if r.cgroups == nil || r.cgroups.pidsDir == "" {
		lacking(t, "a pids cgroup that it can write")
	}
	if started := strings.Count(j.output(), "started"); started >= int(r.enforcer.processes.PerJobHard) {
		t.Errorf("the kernel let the job start %d processes", started)
	}
	if must(t, r.Close()); exists(r.cgroups.pidsDir) {
		t.Errorf("%s is left", r.cgroups.pidsDir)
	}
}

func TestAJobIsLostWhileAnotherFillsThePIDsCgroup(t *testing.T) {
	r := newRig(t, adminMode, Config{})
	if r.cgroups == nil || r.cgroups.pidsDir == "" {
		lacking(t, "a pids cgroup that it can write")
	}
	if limit, _ := readNumber(r.cgroups.pidsDir + "/pids.max"); limit != r.enforcer.processes.AllJobs {
		t.Errorf("all jobs together may have %d processes", limit)
	}
	must(t, writeControl(r.cgroups.pidsDir, "pids.max", "32"))
	hog := r.start(r.attempt(`sh -c 'for i in $(seq 40); do sleep 600 & done' || echo full; exec sleep 600`)).await("full")

	victim := r.start(r.attempt("true")).ends(batch.OutcomeLost, noCode).logs("ran short of processes")
	if lacks := r.Info().Gauge.Shortage(); lacks != shortage.Processes || victim.result.Exemption != lifecycle.ExemptShortage {
		t.Errorf("the machine is short of %q, and the attempt ended as %+v", lacks, victim.result)
	}
	hog.cancel()
	hog.ends(batch.OutcomeCancelled, noCode)
	eventually(t, "the shortage is over", func() bool { return r.Info().Gauge.Shortage() == "" })
	r.start(r.attempt("exit 3")).ends(batch.OutcomeExited, 3)
}

func TestAJobsOwnWordsAreNoShortage(t *testing.T) {
	inModes(t, sandboxModes, Config{}, func(t *testing.T, r *rig) {
		r.start(r.attempt(`echo "bwrap: fork: Resource temporarily unavailable"; exit 1`)).ends(batch.OutcomeExited, 1)
		r.start(r.attempt(`echo x >/dev/full`)).ends(batch.OutcomeExited, 1)
		r.start(r.argv("x: No space left on device")).ends(batch.OutcomeExited, 127)
	})
	if got := executor.ShortageOf(&setupError{"bwrap: Can't fork for pid 1: Resource temporarily unavailable"}); got != shortage.Processes {
		t.Errorf("bubblewrap's failure to fork is taken for %q", got)
	}
}

// Plain files stand in for the kernel's, so that a machine with v1 checks this much of v2.
func TestCgroupV2BoundsProcesses(t *testing.T) {
	dir := tree(t, "cgroup.subtree_control", "", "pool/cgroup.subtree_control", "", "pool/pids.max", "", "pool/1/pids.max", "")
	pool := &cgroupPool{v2: true, dir: dir + "/pool"}
	must(t, pool.boundProcesses(900))
	must(t, (&cgroup{pool: pool, dir: dir + "/pool/1", processLimit: 70}).setUpPIDs())
	for file, want := range map[string]string{
		"cgroup.subtree_control": "+pids", "pool/cgroup.subtree_control": "+pids", "pool/pids.max": "900", "pool/1/pids.max": "70",
	} {
		if got, _ := os.ReadFile(filepath.Join(dir, file)); string(got) != want {
			t.Errorf("%s holds %q, want %q", file, got, want)
		}
	}
}
