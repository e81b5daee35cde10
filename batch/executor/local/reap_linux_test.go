package local

import (
	"os"
	"path/filepath"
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

// The server adopts each sandbox's init, even one that bubblewrap had no time to report.
func TestJobsStoppedAsTheyStartLeaveNoZombie(t *testing.T) {
	inModes(t, []mode{confinedMode}, Config{}, func(t *testing.T, r *rig) {
		before := children(t)
		for i := range 100 {
			j := r.start(r.attempt("sleep 600"))
			time.Sleep(time.Duration(i) * 50 * time.Microsecond)
			close(j.abort)
			j.ends(batch.OutcomeCancelled, noCode)
		}
		if after := children(t); len(after) > len(before) {
			t.Errorf("the server had the children %v, and now has %v", before, after)
		}
	})
}

// The server also adopts the orphans of an administrator's job, which has no init.
func TestAJobSeesItsDaemonEnd(t *testing.T) {
	inModes(t, sandboxModes, Config{}, func(_ *testing.T, r *rig) {
		r.start(r.attempt(`(sleep 0.05 & echo $! >pid); while kill -0 "$(cat pid)" 2>/dev/null; do sleep 0.02; done`)).prints("")
	})
}
