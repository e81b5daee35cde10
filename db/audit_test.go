package db_test

import (
	"strings"
	"testing"

	"example.com/sheaf/db"
	"example.com/sheaf/db/dbtest"
)

func TestAuditFindsDamage(t *testing.T) {
	t.Parallel()
	// Each statement gets "batch_id = ?", or for batches "id = ?", in place of $.
	cases := map[string]string{
		"UPDATE batches SET state = 2 WHERE $":                              "stored state",
		"UPDATE batches SET reserved_ids = 7 WHERE $":                       "committed jobs 7 are in no bunch",
		"UPDATE batch_counters SET pool = 'other' WHERE $":                  "counters by pool",
		"DELETE FROM batch_counters WHERE $":                                "counters by pool",
		"DELETE FROM staging_counters WHERE $":                              "staging counters of update 3",
		"UPDATE staging_counters SET update_id = 1 WHERE $":                 "update 1 has staging counters",
		"UPDATE staging_counters SET n_linked = 0 WHERE $":                  "parents in earlier updates",
		"DELETE FROM jobs WHERE $ AND last_id = 2":                          "should be 4 jobs, but their rows hold 3",
		"DELETE FROM jobs WHERE $ AND last_id = 6":                          "should be 2 jobs, but their rows hold 1",
		"UPDATE jobs SET last_id = 99 WHERE $ AND last_id = 6":              "job 99 has a row but is in no bunch",
		"DELETE FROM bunches WHERE $ AND start_job_id = 4":                  "committed jobs 4 are in no bunch",
		"UPDATE bunches SET n_jobs = 4 WHERE $ AND start_job_id = 1":        "overlaps",
		"UPDATE jobs SET state = 3 WHERE $ AND last_id = 2":                 "counters by state",
		"UPDATE jobs SET state = 99 WHERE $ AND last_id = 2":                "damaged",
		"UPDATE jobs SET own_size = x'0101' WHERE $":                        "damaged",
		"UPDATE jobs SET shape_id = 99 WHERE $ AND last_id = 2":             "damaged",
		"UPDATE jobs SET children = x'80' WHERE $ AND last_id = 1":          "damaged",
		"UPDATE jobs SET n_pending_parents = 2 WHERE $ AND last_id = 3":     "job 3 is Pending and counts 2 parents",
		"UPDATE jobs SET children = NULL WHERE $ AND last_id = 1":           "job 3 is Pending and counts 1 parents that have not ended, but its edges give 0",
		"UPDATE jobs SET n_before = 1 WHERE $ AND last_id = 2":              "job 1 has two rows",
		"UPDATE jobs SET n_before = 1 WHERE $ AND last_id = 4":              "the jobs 3-4 are one row, but are not in one bunch",
		"UPDATE jobs SET n_before = -1 WHERE $ AND last_id = 2":             "damaged",
		"UPDATE jobs SET n_before = 1, version = 2 WHERE $ AND last_id = 6": "the jobs 5-6 are one row, but it has had an attempt or a change",
		"DELETE FROM edges WHERE $ AND parent_id = 2":                       "job 4 is Pending and counts 2 parents that have not ended, but its edges give 1",
	}
	for _, state := range []string{"pending", "ready", "running", "success", "failed", "error", "cancelled"} {
		cases["UPDATE batches SET n_"+state+" = 9 WHERE $"] = "counters by state"
	}
	for _, counter := range []string{"n_jobs", "n_ready", "ready_mcpu", "n_ready_cancellable", "ready_cancellable_mcpu"} {
		cases["UPDATE batch_counters SET "+counter+" = 9 WHERE $"] = "counters by pool"
		cases["UPDATE staging_counters SET "+counter+" = 9 WHERE $"] = "staging counters of update 3"
	}
	dbtest.Each(t, func(t *testing.T, url string) {
		f := newFixture(t, url)
		fill := func() int64 {
			id := f.create(jobs(array(2), `"parent_ids":[1]`))
			f.done(f.add(id, 0, `"parent_ids":["2-3"]`))
			f.done(f.reserve(id, 2))
			f.done(f.add(id, 3, `"parent_ids":[1]`, ``))
			return id
		}
		sound, damage := fill(), map[int64]string{}
		for statement := range cases {
			id, column := fill(), "batch_id"
			if strings.HasPrefix(statement, "UPDATE batches") {
				column = "id"
			}
			f.exec(strings.Replace(statement, "$", column+" = ?", 1), id)
			damage[id] = statement
		}
		audited := 0
		f.ok(f.Audit(t.Context(), func(a db.Audit) error {
			if audited++; a.BatchID == sound {
				f.equal("a sound batch's problems, jobs and objects", []any{a.Problems, a.Jobs, len(a.Objects)}, "[[] 4 3]")
			} else if statement := damage[a.BatchID]; !strings.Contains(strings.Join(a.Problems, "\n"), cases[statement]) {
				t.Errorf("after %s: got %q, want %q", statement, a.Problems, cases[statement])
			}
			return nil
		}))
		f.equal("the batches audited", audited, len(cases)+1)
	})
}
