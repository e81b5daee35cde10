package local

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/sheaf/batch"
)

func children(t *testing.T) (pids []string) {
	lists, err := filepath.Glob("/proc/self/task/*/children")
	if must(t, err); len(lists) == 0 {
		t.Skip("this kernel does not list a process's children")
	}
	for _, list := range lists {
		text, _ := os.ReadFile(list) // its thread may have ended
		pids = append(pids, strings.Fields(string(text))...)
	}
	return pids
}

// Each init is the server's child, and so are a launcher and its spare.
func TestJobsStoppedAsTheyStartLeaveNoZombie(t *testing.T) {
	inModes(t, []mode{confinedMode}, Config{}, func(t *testing.T, r *rig) {
		before := children(t)
		for i := range 100 {
			j := r.start(r.attempt("sleep 600"))
			time.Sleep(time.Duration(i) * 50 * time.Microsecond)
			close(j.abort)
			j.ends(batch.OutcomeCancelled, noCode)
		}
		r.dropLaunchers()
		eventually(t, "the server has no new child", func() bool {
			return !slices.ContainsFunc(children(t), func(pid string) bool { return !slices.Contains(before, pid) })
		})
	})
}

// The init adopts a job's orphans, even if it has the machine's process ids.
func TestAJobSeesItsDaemonEnd(t *testing.T) {
	inModes(t, sandboxModes, Config{}, func(_ *testing.T, r *rig) {
		r.start(r.attempt(`(sleep 0.05 & echo $! >pid); while kill -0 "$(cat pid)" 2>/dev/null; do sleep 0.02; done`)).prints("")
	})
}
