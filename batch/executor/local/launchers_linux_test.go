package local

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/executor/local/image/imagetest"
	"example.com/sheaf/batch/executor/local/launcher"
)

func (r *rig) dropLaunchers() {
	pool := r.sandbox.launchers
	pool.mu.Lock()
	defer pool.mu.Unlock()
	for len(pool.kept) > 0 {
		pool.discard(pool.kept[0])
	}
}

// lastLauncher is the one that started the latest job.
func (r *rig) lastLauncher() *pooledLauncher {
	pool := r.sandbox.launchers
	pool.mu.Lock()
	defer pool.mu.Unlock()
	return pool.kept[len(pool.kept)-1]
}

// keepingLaunchers makes a test independent of how slow the machine is.
func (r *rig) keepingLaunchers() *rig {
	r.sandbox.launchers.mu.Lock()
	defer r.sandbox.launchers.mu.Unlock()
	r.sandbox.launchers.idleTime = time.Hour
	return r
}

// ownProcesses lists the executor's launchers, spares and jobs.
func (r *rig) ownProcesses() []proc {
	return slices.DeleteFunc(listProcs(), func(p proc) bool { return !p.hasScratchMark(r.scratches.dir) })
}

func needs(t *testing.T, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			lacking(t, program)
		}
	}
}

// inOwnProcess reports whether this is a process that runs only this test, under a prefix such as setpriv. If it is
// not, it runs such a process.
func inOwnProcess(t *testing.T, prefix ...string) bool {
	const variable = "SHEAF_TEST_OWN_PROCESS"
	if os.Getenv(variable) != "" {
		return true
	}
	if os.Geteuid() != 0 {
		lacking(t, "root")
	}
	needs(t, prefix[0])
	program, err := os.Open("/proc/self/exe")
	must(t, err)
	defer program.Close()
	pattern := "^" + strings.ReplaceAll(t.Name(), "/", "$/^") + "$"
	cmd := exec.Command(prefix[0], append(prefix[1:], "/proc/self/fd/3", "-test.v", "-test.run", pattern)...)
	cmd.Env = []string{variable + "=1", "PATH=" + defaultPath, "CI=" + os.Getenv("CI")}
	cmd.Dir, cmd.ExtraFiles = "/", []*os.File{program}
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v:\n%s", err, output)
	}
	if strings.Contains(string(output), "--- SKIP") {
		t.Skipf("%s", output)
	}
	return false
}

var asAnAccount = []string{"setpriv", "--reuid=61733", "--regid=61733", "--clear-groups"}

// newUnsearchedRig spares a server that is not root its search for private files.
func newUnsearchedRig(t *testing.T, m mode, cfg Config) *rig {
	r := newRig(t, m, cfg)
	if r.sandbox.finder != nil {
		r.sandbox.finder.Close()
		r.sandbox.finder = nil
	}
	return r.keepingLaunchers()
}

// underEachServer runs a test of confined jobs for each way in which their sandbox comes about.
func underEachServer(t *testing.T, test func(*testing.T, mode)) {
	t.Run("own account", func(t *testing.T) { test(t, confinedMode) })
	for name, m := range map[string]mode{"not root": confinedMode, "not root and wrapped": {missing: wrappedMode.missing}} {
		t.Run(name, func(t *testing.T) {
			if inOwnProcess(t, asAnAccount...) {
				test(t, m)
			}
		})
	}
}

func TestAJobFindsNothingOfAnEarlierOne(t *testing.T) {
	needs(t, "perl", "ipcmk")
	underEachServer(t, func(t *testing.T, m mode) {
		shown := tree(t, "file", "") // It is within /tmp, unless TMPDIR says otherwise.
		r := newUnsearchedRig(t, m, Config{Mounts: []Mount{{Path: shown}}})
		sleep := sleeper()
		const folders = `/ /io /tmp /dev /dev/shm /dev/pts /sheaf-job $HOME $TMPDIR `
		cannotAddKey := fmt.Sprintf(`perl -e '@a = qw(user left text); syscall(%d, @a, 4, -4); exit($! != %d)'`, unix.SYS_ADD_KEY, unix.ENOSYS)
		// The last line counts the packets of the loopback interface.
		look := `ls -A ` + folders + shown + `/..; stat -c %a ` + folders + `; cat /proc/sysvipc/*; echo /proc/[0-9]*
			env | sort; umask; ulimit -a; cut -d' ' -f19 /proc/self/stat; cat /proc/self/oom_score_adj
			cut -d' ' -f5 /proc/self/mountinfo; grep -c left /proc/keys || true; grep lo: /proc/net/dev`
		fresh := r.start(r.attempt(look)).succeeds().output()
		first := r.lastLauncher()

		a := r.attempt(`set +e; for dir in ` + folders + shown + `/..; do touch $dir/left; chmod 700 $dir; done
			ipcmk -M 4096 -Q -S 1 || exit 1; exec 3<>/dev/ptmx || exit 2; : >/dev/tcp/127.0.0.1/9; ` + cannotAddKey + ` || exit 3
			prlimit --pid 1 --nofile=50:50 --core=1:1; renice 5 1; echo 500 >/proc/1/oom_score_adj; setsid ` + sleep + ` & exit 0`)
		a.Spec.Env = batch.Env{{Name: "LEFT", Value: "text"}}
		r.start(a).succeeds().logs("Connection refused")
		wantGone(t, sleep)

		r.start(r.attempt(look)).prints(fresh)
		if r.lastLauncher() != first {
			t.Error("the jobs did not have the same launcher")
		}
	})
}

func TestAJobCannotReachItsInitOrAnotherJob(t *testing.T) {
	underEachServer(t, func(t *testing.T, m mode) {
		r, sleep := newUnsearchedRig(t, m, Config{}), sleeper()
		other := r.start(r.attempt("touch /tmp/other /dev/shm/other other; " + sleep))
		awaitSleepers(t, sleep, 1)
		conditions := []string{
			"kill -TERM 1; kill -STOP 1; kill -KILL 1; true",
			"! grep -s " + strings.Fields(sleep)[1] + "$ /proc/[0-9]*/cmdline -z",
			"test ! -e /tmp/other -a ! -e /dev/shm/other -a ! -e other",
			"test ! -e " + slotPath + " -a ! -e /.." + slotPath + " -a ! -e " + launcher.ViewPath,
			"! grep ' " + slotPath + " ' /proc/self/mountinfo /proc/1/mountinfo",
			"! ls -l /proc/$$/fd | grep -v '/dev/null\\|pipe:\\|^total'",
			"test $(grep -c '^Cap.*:.0*$' /proc/self/status) = 5", "grep '^CapPrm:.0*$' /proc/1/status",
			"test $(id -u) != 0", "! mount -t tmpfs none /tmp",
		}
		if !r.sandbox.wrapsJobs { // Bubblewrap's own init holds nothing that the job has not.
			conditions = append(conditions, "! cat /proc/1/environ", "! ls /proc/1/root/", "! (exec </proc/1/mem)", "! readlink /proc/1/fd/0")
		}
		r.holds(r.attempt(""), conditions...)
		awaitSleepers(t, sleep, 1)
		other.cancel()
		other.ends(batch.OutcomeCancelled, noCode)
	})
}

func TestAJobStartsWithTheServersLimitsAndNoSignalBlocked(t *testing.T) {
	if !inOwnProcess(t, "prlimit", "--nofile=500:900") {
		return
	}
	inModes(t, sandboxModes, Config{}, func(_ *testing.T, r *rig) {
		r.start(r.argv("grep", "-c", `^Max open files *500 *900\|^Sig\(Blk\|Ign\):.0*$`, "/proc/self/limits", "/proc/self/status")).
			prints("/proc/self/limits:1\n/proc/self/status:2\n")
	})
}

// The leader of a group cannot start a session, so setsid(1) would fork and end at once, with the work undone.
func TestAConfinedCommandCanStartASession(t *testing.T) {
	needs(t, "setsid")
	underEachServer(t, func(t *testing.T, m mode) {
		r := newUnsearchedRig(t, m, Config{KillGrace: time.Hour})
		r.start(r.argv("setsid", "sh", "-c", "exit 7")).ends(batch.OutcomeExited, 7)

		// The command's group has the init in it, which must outlast these signals.
		r.start(r.attempt("trap '' TERM; kill 0; sleep 0.05; echo done")).prints("done\n")
		sleep := sleeper()
		j := r.start(r.attempt("trap 'sleep 0.05; echo trapped; exit' TERM; " + sleep + " & wait"))
		awaitSleepers(t, sleep, 1)
		j.cancel()
		j.ends(batch.OutcomeCancelled, noCode).logs("trapped")
	})
}

func TestTheMachinesControlsInProcAreReadOnly(t *testing.T) {
	if os.Geteuid() != 0 {
		lacking(t, "root")
	}
	r := newRig(t, confinedMode, Config{})
	r.holds(r.attempt(""), "grep ' /proc/irq ro,' /proc/self/mountinfo", "grep ' /proc/bus ro,' /proc/self/mountinfo")
}

func TestAKeptViewFollowsWhatItShowsAndHides(t *testing.T) {
	dir := tree(t, "shown/key", "first", "single", "first", "secrets/db/password", "first")
	r := newUnsearchedRig(t, confinedMode, Config{
		Mounts: []Mount{{Path: dir + "/shown"}, {Path: dir + "/single"}}, Hide: []string{dir + "/shown/key", dir + "/shown/later"}, SecretsDir: dir + "/secrets",
	})
	a := r.attempt("cd " + dir + "; cat shown/* single /secrets/db/password 2>/dev/null || true")
	a.Granted.Secrets = []batch.Secret{{Name: "db"}}
	write := func(name, text string) { must(t, os.WriteFile(dir+"/"+name, []byte(text), 0o644)) }
	move := func(from, to string) { must(t, os.Rename(dir+"/"+from, dir+"/"+to)) }
	r.start(a).prints("firstfirst")

	must(t, os.Remove(dir+"/shown/key"))
	write("shown/key", "hidden") // It may get the same inode number.
	r.start(a).prints("firstfirst")
	move("shown/key", "old-key")
	write("shown/key", "hidden")
	r.start(a).prints("firstfirst")
	write("shown/later", "hidden")
	r.start(a).prints("firstfirst")

	write("next", "other")
	move("next", "single")
	r.start(a).prints("otherfirst")
	write("secrets/db/password", "later")
	r.start(a).prints("otherlater")
	r.holds(r.attempt(""), "test ! -e /secrets")
}

func TestAKeptViewFollowsTheMachinesMounts(t *testing.T) {
	if !inOwnProcess(t, "unshare", "--mount") {
		return
	}
	dir := tree(t, "disk/below", "")
	inModes(t, sandboxModes, Config{Mounts: []Mount{{Path: dir}}}, func(t *testing.T, r *rig) {
		list := r.keepingLaunchers().argv("ls", dir+"/disk")
		r.start(list).prints("below\n")
		must(t, unix.Mount("tmpfs", dir+"/disk", "tmpfs", 0, "size=64k"))
		r.start(list).prints("")
		must(t, unix.Unmount(dir+"/disk", 0))
		r.start(list).prints("below\n")

		if r.admin {
			r.start(r.attempt("mount -t tmpfs none " + dir + "/disk")).succeeds()
			r.start(list).prints("below\n")
			r.start(r.attempt("mount -o remount,bind,rw /; mkdir /left-by-a-job")).succeeds()
			r.holds(r.attempt(""), "test ! -e /left-by-a-job", "! mkdir /left-by-a-job")
		}
	})
}

func TestAnImageThatWasEvictedIsShownWholeAgain(t *testing.T) {
	registry := newRegistry(t)
	tools := pushTools(t, registry, nil, imagetest.File{Path: "opt/file", Content: "text"})
	r := newUnsearchedRig(t, adminMode, Config{ImageCacheBytes: 64 << 20})
	a := r.inImage(tools.Name, "cat /opt/file")
	r.start(a).prints("text")
	images := r.cfg.Dir + "/images/images"
	must(t, removeTree(images))
	must(t, os.Mkdir(images, 0o700))
	r.start(a).prints("text")
}

func TestIdleLaunchersEndAndRunningJobsGoOn(t *testing.T) {
	dir := tree(t)
	inModes(t, sandboxModes, Config{Mounts: []Mount{{Path: dir}}}, func(t *testing.T, r *rig) {
		r.dropLaunchers()
		r.sandbox.launchers.idleTime = time.Millisecond
		j := r.start(r.attempt("echo started; until [ -e " + dir + "/" + r.name + " ]; do sleep 0.02; done")).await("started")
		eventually(t, "only the job is left", func() bool {
			return !slices.ContainsFunc(r.ownProcesses(), func(p proc) bool { return !r.isOfAJob(p) && p.isAlive() })
		})
		must(t, os.WriteFile(dir+"/"+r.name, nil, 0o644))
		j.succeeds()
	})
}

func TestAKilledLauncherCostsNoJob(t *testing.T) {
	inModes(t, sandboxModes, Config{}, func(t *testing.T, r *rig) {
		r.keepingLaunchers().start(r.argv("true")).succeeds()
		must(t, killUntilGone(r.ownProcesses))
		r.start(r.argv("true")).succeeds()
	})
}

func TestALauncherThatDoesNotAnswerIsReplaced(t *testing.T) {
	r := newRig(t, adminMode, Config{}).keepingLaunchers()
	r.start(r.argv("true")).succeeds()
	r.sandbox.launchers.answerTime = 50 * time.Millisecond
	for _, p := range r.ownProcesses() {
		name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", p.pid))
		// A spare has its launcher's name, but only one thread.
		threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", p.pid))
		if string(name) == "sheaf-launcher\n" && len(threads) > 1 {
			p.signal(syscall.SIGSTOP)
			defer p.signal(syscall.SIGKILL)
		}
	}
	stopped := r.lastLauncher()
	for range 3 { // It may have forked spares for two.
		r.start(r.argv("true")).succeeds()
	}
	if r.lastLauncher() == stopped {
		t.Error("the launcher was not stopped")
	}
}

// This is the server that is frozen after its last check of the deadline, and asks for a sandbox as it wakes.
func TestNoSandboxedCommandStartsThroughAClosedGate(t *testing.T) {
	inModes(t, []mode{adminMode, confinedMode, wrappedMode}, Config{}, func(t *testing.T, r *rig) {
		open, err := r.watchdog.openGate()
		must(t, err)
		open.close()
		var log strings.Builder
		late := &run{Attempt: r.attempt("echo ran").Attempt, e: r.Executor, out: &jobLog{to: &log}, confined: !r.admin, gate: open}
		late.scratch, err = r.scratches.take(false)
		must(t, err)
		if result := late.command(t.Context()); result.Outcome != batch.OutcomeError || log.Len() > 0 {
			t.Errorf("the result is %+v, and the log %q", result, &log)
		}
	})
}

// No controller is needed for this, so a machine with v1 can check it in its tree of v2.
func TestACommandStartsInItsCgroupOnV2(t *testing.T) {
	own, err := ownCgroup("no such controller")
	dir := own.dir + "/" + cgroupPrefix + randomName(8)
	if err != nil || os.Mkdir(dir, 0o755) != nil {
		lacking(t, "a cgroup v2 that it can write")
	}
	defer func() { must(t, removeCgroup(dir)) }()
	r, sleep := newRig(t, confinedMode, Config{}), sleeper()
	joinFile, err := os.Open(dir)
	must(t, err)
	defer joinFile.Close()
	a := r.attempt("cat /proc/self/cgroup; exec " + sleep)
	attempt := &run{Attempt: a.Attempt, e: r.Executor, confined: true}
	attempt.scratch, err = r.scratches.take(r.sandbox.dropsRoot)
	must(t, err)
	p := &process{scratch: attempt.scratch, gate: r.watchdog.gate, cgroup: &cgroup{pool: &cgroupPool{v2: true}, dir: dir, joinFile: joinFile}}
	must(t, attempt.prepareSandboxed(p))
	j := &job{t: t}
	must(t, p.start(t.Context(), nil, &jobLog{to: j}))
	awaitSleepers(t, sleep, 1)
	if members := cgroupPIDs(dir); len(members) != 1 || members[0] == p.pid {
		t.Errorf("the cgroup has %v, want only the command", members)
	}
	_, err = p.finish()
	must(t, err)
	j.logs("0::/\n")
}

func TestJobsAreWrappedWhereBubblewrapGivesNoCapabilities(t *testing.T) {
	if !inOwnProcess(t, asAnAccount...) {
		return
	}
	bwrap, err := exec.LookPath("bwrap")
	if err != nil {
		lacking(t, "bubblewrap")
	}
	// This stands in for the AppArmor profile that denies them.
	bin := tree(t, "bwrap", "#!/bin/sh\nfirst=$1 second=$2; shift 2; exec "+bwrap+` $first $second --cap-drop ALL "$@"`)
	must(t, os.Chmod(bin+"/bwrap", 0o755))
	t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
	r := newUnsearchedRig(t, mode{missing: missingFeatures{cgroups: errLacking}, mayWrap: true}, Config{KillGrace: time.Hour})
	if !r.sandbox.wrapsJobs {
		t.Fatal("jobs are not wrapped")
	}
	for _, r.admin = range []bool{true, false} {
		r.start(r.attempt("echo $PWD $SHEAF_JOB_ID")).prints("/io 8\n")
		r.start(r.attempt("echo 'bwrap: execvp x: No such file or directory'; exit 1")).ends(batch.OutcomeExited, 1)
		r.start(r.argv("no-such-program")).ends(batch.OutcomeExited, 127)
		r.start(r.argv("/etc/passwd")).ends(batch.OutcomeExited, 126)

		sleep := sleeper()
		j := r.start(r.attempt("trap 'sleep 0.05; echo trapped; exit' TERM; " + sleep + " & wait"))
		awaitSleepers(t, sleep, 1)
		j.cancel()
		j.ends(batch.OutcomeCancelled, noCode).logs("trapped")

		j = r.start(r.attempt(sleep))
		awaitSleepers(t, sleep, 1)
		for _, p := range r.ownProcesses() {
			if parent, _ := readProc(p.parent); parent.parent == os.Getpid() { // This is the init's child.
				p.signal(syscall.SIGTERM)
			}
		}
		j.ends(batch.OutcomeLost, noCode)

		j = r.start(r.attempt(stubborn(sleep)))
		awaitSleepers(t, sleep, 4)
		r.Info().Watchdog.SetDeadline(executor.Deadline{At: time.Now()})
		j.ends(batch.OutcomeLost, noCode)
		wantGone(t, sleep)
		r.Info().Watchdog.SetDeadline(executor.Deadline{})
	}
}
