package cli_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"example.com/sheaf/batch/e2e/sheaftest"
)

func TestAMillionLinesNeedLessThan200MiB(t *testing.T) {
	sheaftest.SkipIfShort(t)
	env, _ := submitter(t, "--executor", "none")
	jobs := env.Write("million.jsonl", jsonLines(1_000_000))
	defer os.Remove(jobs)

	// The kernel's count for a child that has ended can include its parent's memory, so ask while it runs.
	submit, peak := env.Spawn("sheaf", "submit", jobs), int64(0)
	for ; submit.Running(); time.Sleep(20 * time.Millisecond) {
		var kib int64
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", submit.PID())) // it may just have ended
		_, line, _ := strings.Cut(string(status), "VmHWM:")
		_, _ = fmt.Sscan(line, &kib)
		peak = max(peak, kib<<10)
	}
	t.Logf("the peak is %d MiB", peak>>20)
	if result := submit.Wait(); !strings.Contains(result.Stdout, "1000000 jobs submitted") || peak == 0 || peak >= 200<<20 {
		t.Errorf("got %+v, with a peak of %d bytes", result, peak)
	}
}
