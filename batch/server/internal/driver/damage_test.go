package driver_test

import (
	"testing"

	"example.com/sheaf/batch"
)

func TestADamagedBatchDoesNotBlockOthers(t *testing.T) {
	for name, damage := range map[string]string{
		"met at the start":   "UPDATE jobs SET shape_id = 999 WHERE batch_id = ? AND last_id = 1",
		"met at a start":     "UPDATE jobs SET shape_id = 999 WHERE batch_id = ? AND last_id = 3",
		"met in a release":   "UPDATE jobs SET children = X'FF' WHERE batch_id = ? AND last_id = 1",
		"met in a recording": "INSERT INTO attempts (batch_id, job_id, instance, attempt, outcome, shape_id, caveats, started_at, ended_at, cost) VALUES (?, 1, 0, 1, 0, 1, 0, 0, 0, 0)",
	} {
		t.Run(name, func(t *testing.T) {
			each(t, func(h harness) {
				h.SkipCheck, h.cores = true, 1
				kill := h.driveToKill("a")
				id := h.submit(`{"jobs": [{"command": "wait", "retry": {"attempts": 1}}, {"command": "true", "parent_ids": [1]}, {"command": "true"}]}`)
				h.running(id, 1)
				kill()
				h.exec(damage, id)
				h.driveToKill("a")
				h.probe()
				if h.batch(id).Complete {
					h.t.Errorf("the damage went unnoticed")
				}
			})
		})
	}
}

func TestAJobWhoseSpecIsGoneEndsInError(t *testing.T) {
	each(t, func(h harness) {
		h.SkipCheck = true
		id := h.submit(waitThenTrue)
		h.exec("UPDATE bunches SET object_name = 'gone' WHERE batch_id = ?", id)
		h.drive()
		h.awaitCounts(id, batch.Counts{Error: 1, Cancelled: 1})
		h.wantStarts(id)
		h.probe()
	})
}
