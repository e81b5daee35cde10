package driver_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/db"
)

// Nothing here waits for the driver, so the recounts also catch it and the background tasks at work.
func TestCountersEqualARecountAfterEveryStep(t *testing.T) {
	each(t, func(h harness) {
		h.cores = 6
		h.drive()
		random := rand.New(rand.NewPCG(1, 2))
		var ids []int64
		// send repeats the latest request that brought jobs.
		var send func() (replayed bool, err error)
		for step := range sized(1000, 100) {
			key, jobs := fmt.Sprint("key-", step), fmt.Sprintf(`{"name": "a%[1]d", "command": "wait", "array": {"count": %d}, "retry": {"attempts": 2}},
				{"command": "true", "after": ["a%[1]d"], "always_run": %[3]v}`, step, 1+random.IntN(3), random.IntN(2) == 0)
			switch n := random.IntN(20); {
			case n == 0 || len(ids) == 0:
				if len(ids) == 3 { // which keeps the recount short
					h.did(h.App.Delete(ctx, h.admin, ids[0]))
					ids = ids[1:]
				}
				body := `{"jobs": [` + jobs + `]}`
				created, err := h.create(h.admin, key, body)
				h.must(err)
				ids, send = append(ids, created.Body.ID), func() (bool, error) {
					reply, err := h.create(h.admin, key, body)
					return reply.Replayed, err
				}
			case n < 6:
				id := ids[random.IntN(len(ids))]
				add := func() (bool, error) {
					reply, err := h.App.Add(ctx, id, 0, h.bunch(key, `[%s, {"command": "true", "parent_ids": [1]}]`, jobs))
					return reply.Replayed, err
				}
				if _, err := add(); err == nil {
					send = add
				} else {
					h.wantCode(err, batch.CodeBatchCancelled)
				}
			case n < 9:
				if replayed, err := send(); err != nil || !replayed {
					h.t.Fatalf("step %d: a replay gave %v, %v", step, replayed, err)
				}
			case n == 9:
				h.did(h.App.Cancel(ctx, h.admin, ids[random.IntN(len(ids))]))
			case n == 10:
				id := ids[random.IntN(len(ids))]
				h.did(h.App.CancelJob(ctx, h.admin, id, 1+random.Int64N(h.batch(id).NJobs)))
			default:
				if live := h.processes(); len(live) > 0 {
					live[random.IntN(len(live))].end([]lifecycle.Result{exit(0), exit(0), exit(1), lostWorker}[random.IntN(4)])
				}
			}
			var audited []int64
			h.must(h.DB.Audit(ctx, func(a db.Audit) error {
				if audited = append(audited, a.BatchID); len(a.Problems) > 0 {
					return fmt.Errorf("after step %d, batch %d: %q", step, a.BatchID, a.Problems)
				}
				return nil
			}))
			if !slices.Equal(audited, ids) {
				h.t.Fatalf("after step %d there are the batches %v, want %v", step, audited, ids)
			}
		}
		for _, id := range ids {
			h.did(h.App.Cancel(ctx, h.admin, id))
			eventually(h, "whether a cancelled batch is complete", true, func() bool { return h.batch(id).Complete })
		}
	})
}
