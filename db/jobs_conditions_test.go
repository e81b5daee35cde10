package db_test

import (
	"fmt"
	"testing"

	"example.com/sheaf/batch/rules/lifecycle"
)

func TestAConditionSelectsTheJobsThatItsRuleDoes(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		// There is a job for each state with each value of always_run and parent_failed.
		states := lifecycle.StatesWhere(lifecycle.JobState.Valid)
		id := f.create(jobs(items(4 * len(states))))
		var all []lifecycle.Job
		for _, state := range states {
			for flags := range 4 {
				progress := lifecycle.Progress{State: state, ParentFailed: flags&1 != 0}
				job := lifecycle.Job{Progress: progress, AlwaysRun: flags&2 != 0}
				all = append(all, job)
				f.exec("UPDATE jobs SET state = ?, parent_failed = ?, always_run = ? WHERE batch_id = ? AND last_id = ?",
					job.State, job.ParentFailed, job.AlwaysRun, id, len(all))
			}
		}
		for name, rule := range map[string]func(lifecycle.Job) bool{
			"CanStart":    lifecycle.Job.CanStart,
			"Blocked":     lifecycle.Job.Blocked,
			"MayStillRun": lifecycle.Job.MayStillRun,
		} {
			for _, cancel := range []lifecycle.Cancel{lifecycle.NoCancel, lifecycle.OrdinaryCancel, lifecycle.TotalCancel} {
				var want []int64
				for i, job := range all {
					job.Cancel = cancel
					if rule(job) {
						want = append(want, int64(i+1))
					}
				}
				got, err := f.JobsWhere(t.Context(), id, cancel, rule)
				f.ok(err)
				f.equal(fmt.Sprintf("the jobs for %s under the cancel %d", name, cancel), fmt.Sprint(got), fmt.Sprint(want))
			}
		}
		// The fixture audits the batches that are left, and these rows no longer agree with their counters.
		f.exec("UPDATE jobs SET state = ?, parent_failed = FALSE, always_run = FALSE WHERE batch_id = ?", lifecycle.Ready, id)
	})
}
