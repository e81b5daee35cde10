package local

import (
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
)

func TestAnEndIsBelievedUnlessAShutdownFollows(t *testing.T) {
	const never = time.Hour
	for _, c := range []struct {
		name                    string
		code                    int
		catches                 bool
		ran, shutdownIn, waited time.Duration
		want                    batch.Outcome
	}{
		{"an ordinary success does not wait", 0, false, time.Hour, never, 0, batch.OutcomeExited},
		{"a short failure hardly waits", 1, false, 20 * time.Millisecond, never, time.Millisecond, batch.OutcomeExited},
		{"a job that killed itself", 143, false, 0, never, time.Second, batch.OutcomeExited},
		{"a job that was signalled first", 143, false, 0, 900 * time.Millisecond, 900 * time.Millisecond, batch.OutcomeLost},
		{"a trap that exits 0", 0, true, time.Minute, 400 * time.Millisecond, 400 * time.Millisecond, batch.OutcomeLost},
		{"a script whose child was signalled", 1, false, time.Minute, 400 * time.Millisecond, 400 * time.Millisecond, batch.OutcomeLost},
		{"a long job with a handler", 0, true, time.Hour, never, 500 * time.Millisecond, batch.OutcomeExited},
	} {
		synctest.Test(t, func(t *testing.T) {
			shutdown, began := make(chan struct{}), time.Now()
			defer time.AfterFunc(c.shutdownIn, func() { close(shutdown) }).Stop()
			r := &run{IO: executor.IO{ShuttingDown: shutdown}, gate: gate(t.TempDir())}
			p := &process{started: began.Add(-c.ran)}
			p.catchesSIGTERM.Store(c.catches)
			got := r.unlessSignalled(t.Context(), p, c.code, exited(c.code, ""))
			if waited := time.Since(began); got.Outcome != c.want || waited != c.waited {
				t.Errorf("%s: %s after %v, want %s after %v", c.name, got.Outcome, waited, c.want, c.waited)
			}
		})
	}
}

// startSleeping starts a script that ends in a sleep, and returns the process that the executor started for it.
func (r *rig) startSleeping(t *testing.T, script string) (j *job, leader proc) {
	sleep := sleeper()
	j = r.start(r.attempt(script + sleep + " & wait"))
	awaitSleepers(t, sleep, 1)
	for _, p := range listProcs() {
		if p.parent == os.Getpid() && r.isOfAJob(p) {
			return j, p
		}
	}
	t.Fatal("the job has no process")
	return nil, proc{}
}

func TestAHandlerForSIGTERMIsSeen(t *testing.T) {
	inModes(t, allModes, Config{}, func(t *testing.T, r *rig) {
		for script, want := range map[string]bool{"": false, "trap 'exit 0' TERM; ": true} {
			j, leader := r.startSleeping(t, script)
			if got := treeCatchesSIGTERM(leader.pid); got != want {
				t.Errorf("in %q a handler was seen: %t", script, got)
			}
			close(j.abort)
			j.ends(batch.OutcomeCancelled, noCode)
		}
	})
}

func TestAJobWhoseSandboxIsSignalledIsLost(t *testing.T) {
	inModes(t, sandboxModes, Config{}, func(t *testing.T, r *rig) {
		j, leader := r.startSleeping(t, "")
		leader.signal(syscall.SIGTERM)
		j.ends(batch.OutcomeLost, noCode).logs("from outside, by SIGTERM")
	})
}

// Plain folders stand in for the cgroups that systemd makes.
func TestOnlyADelegatedCgroupIsTaken(t *testing.T) {
	if os.Geteuid() != 0 {
		lacking(t, "root")
	}
	const user = 61731
	for _, c := range []struct {
		name, unit, below, attribute string
		uid, owner, parentOwner      int
		want                         bool
	}{
		{"root without Delegate=", "sheaf.service", "", "user.invocation_id", 0, 0, 0, false},
		{"root in a login session", "session-1.scope", "", "", 0, 0, 0, false},
		{"root in a subgroup of such a unit", "sheaf.service", "/main", "", 0, 0, 0, false},
		{"root in a namespace of such a unit", "cgroup", "", "user.invocation_id", 0, 0, 0, false},
		{"root with Delegate=", "sheaf.service", "", "user.delegate", 0, 0, 0, true},
		{"root with DelegateSubgroup=", "sheaf.service", "/main", "user.delegate", 0, 0, 0, true},
		{"User= with Delegate= on an old systemd", "sheaf.service", "", "", user, user, 0, true},
		{"a user's own unit without Delegate=", "sheaf.service", "", "", user, user, user, false},
		{"a user's own unit with Delegate=", "sheaf.service", "", "user.delegate", user, user, user, true},
		{"no systemd", "cgroup", "", "", 0, 0, 0, true},
	} {
		own := c.unit + c.below
		parent := tree(t, own+"/cgroup.controllers", "memory\n", own+"/cgroup.subtree_control", "")
		must(t, errors.Join(os.Chown(parent, c.parentOwner, 0), os.Chown(parent+"/"+c.unit, c.owner, 0)))
		if c.attribute != "" && unix.Setxattr(parent+"/"+c.unit, c.attribute, []byte("1"), 0) != nil {
			lacking(t, "extended attributes in the temporary folder")
		}
		if err := checkDelegated(parent+"/"+own, c.uid); (err == nil) != c.want {
			t.Errorf("%s: %v", c.name, err)
		}
		if c.uid == 0 && !c.want {
			_, err := delegateMemory(parent + "/" + own)
			written, _ := os.ReadFile(parent + "/" + own + "/cgroup.subtree_control")
			if err == nil || !strings.Contains(err.Error(), "Delegate=yes") || len(written) > 0 {
				t.Errorf("%s: the server wrote %q, and said %v", c.name, written, err)
			}
		}
	}
}

func TestAppArmorIsNamedWhereItRestrictsNamespaces(t *testing.T) {
	dir, failure := tree(t, "on", "1\n", "off", "0\n"), errors.New("bwrap: setting up uid map: Permission denied")
	got := blameAppArmor(failure, dir+"/on", 1000)
	if !errors.Is(got, failure) || !strings.Contains(got.Error(), "AppArmor profile") {
		t.Errorf("with the restriction: %v", got)
	}
	for _, got := range []error{blameAppArmor(failure, dir+"/off", 1000), blameAppArmor(failure, dir+"/absent", 1000), blameAppArmor(failure, dir+"/on", 0)} {
		if got.Error() != failure.Error() {
			t.Errorf("without the restriction: %v", got)
		}
	}
	must(t, blameAppArmor(nil, dir+"/on", 1000))
}
