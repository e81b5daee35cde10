package local

import (
	"fmt"
	"io"
	"os"
	"syscall"
	"testing"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/executor/presence"
)

func (r *rig) watchdogProc() proc {
	found, _ := readProc(r.watchdog.process.cmd.Process.Pid)
	return found
}

func TestAStoppedWatchdogStillKillsAtTheDeadline(t *testing.T) {
	inModes(t, allModes, Config{}, func(t *testing.T, r *rig) {
		sleep := sleeper()
		j := r.start(r.attempt(stubborn(sleep)))
		awaitSleepers(t, sleep, 4)
		r.watchdogProc().signal(syscall.SIGSTOP)
		r.Info().Watchdog.SetDeadline(executor.Deadline{At: time.Now(), CountsSleep: r.admin})
		j.ends(batch.OutcomeLost, noCode).logs("did not renew its lease")
		wantGone(t, sleep)

		if log := r.start(r.attempt("echo ran")).ends(batch.OutcomeLost, noCode).output(); log != "sheaf: "+errPastDeadline.Error()+"\n" {
			t.Errorf("after the deadline a job logged %q", log)
		}
		r.Info().Watchdog.SetDeadline(executor.Deadline{At: time.Now().Add(time.Hour)})
		r.start(r.attempt("sleep 0.1; echo ran")).prints("ran\n")
	})
}

// This is the server that is frozen after its last check of the deadline, and forks as it wakes.
func TestNoCommandStartsThroughAClosedGate(t *testing.T) {
	r := newRig(t, bareMode, Config{})
	open, err := r.watchdog.openGate()
	must(t, err)
	r.Info().Watchdog.SetDeadline(executor.Deadline{At: time.Now()})
	eventually(t, "the gate has closed", open.isClosed)
	p := &process{program: "/bin/true", argv: []string{"true"}, gate: open, scratch: &scratch{dir: tree(t)}}
	if err := p.start(t.Context(), r.devNull, &jobLog{to: io.Discard}); err == nil {
		t.Error("the command started")
	}
}

func TestTheDeadlineWaitsForASecondServer(t *testing.T) {
	r, servers, sleep := newRig(t, adminMode, Config{}), t.TempDir(), sleeper()
	own, withdraw, err := presence.Announce(servers)
	must(t, err)
	defer withdraw()
	_, withdrawEarlier, err := presence.Announce(servers)
	must(t, err)
	withdrawEarlier()

	r.Info().Watchdog.SetDeadline(executor.Deadline{At: time.Now(), UnlessAlone: own})
	j := r.start(r.attempt("sleep 0.3; echo spared; " + sleep)).await("spared")
	_, withdrawRival, err := presence.Announce(servers)
	must(t, err)
	defer withdrawRival()
	j.ends(batch.OutcomeLost, noCode)
	wantGone(t, sleep)
}

// This is the server that is frozen as it starts a command on cgroup v1. If the watchdog takes it for a job, the
// test's own process is killed.
func TestTheWatchdogSparesAServerWithAThreadInAJobsCgroup(t *testing.T) {
	r, sleep := newRig(t, adminMode, Config{}), sleeper()
	if r.cgroups == nil {
		lacking(t, "a memory cgroup that it can write")
	}
	if r.cgroups.v2 {
		t.Skip("on cgroup v2 no thread of the server enters a job's cgroup")
	}
	j := r.start(r.attempt(stubborn(sleep)))
	awaitSleepers(t, sleep, 4)
	group, err := r.cgroups.take(256<<20, 0)
	must(t, err)
	entered, thaw, left := make(chan error), make(chan struct{}), make(chan struct{})
	go offMainThread(func() {
		defer close(left)
		leave, err := group.joinOnFork(&syscall.SysProcAttr{})
		if entered <- err; err == nil {
			<-thaw
			leave()
		}
	})
	must(t, <-entered)
	defer func() { close(thaw); <-left; must(t, group.remove()) }()
	if members, _ := os.ReadFile(group.dir + "/cgroup.procs"); string(members) != fmt.Sprintln(os.Getpid()) {
		t.Fatalf("the cgroup lists %q, want the server", members)
	}

	r.Info().Watchdog.SetDeadline(executor.Deadline{At: time.Now()})
	j.ends(batch.OutcomeLost, noCode)
	wantGone(t, sleep)
}

func TestAKilledWatchdogIsReplaced(t *testing.T) {
	r, sleep := newRig(t, bareMode, Config{}), sleeper()
	j := r.start(r.attempt(stubborn(sleep)))
	awaitSleepers(t, sleep, 4)
	r.watchdogProc().signal(syscall.SIGKILL)
	<-r.watchdog.process.gone
	r.Info().Watchdog.SetDeadline(executor.Deadline{At: time.Now()})
	j.ends(batch.OutcomeLost, noCode)
	wantGone(t, sleep)
}
