package api_test

import (
	"fmt"
	"strings"
	"testing"

	"example.com/sheaf/batch"
)

// bunchOf makes a list of jobs that have these members and a command.
func bunchOf(members ...string) string {
	return `[{"command": "true", ` + strings.Join(members, `}, {"command": "true", `) + `}]`
}

const (
	align      = `"name": "align"`
	afterAlign = `"name": "merge", "after": ["align"]`
)

func (c client) wantParentIDs(b string, job int, parents string) {
	c.h.t.Helper()
	c.get(jobPath(b, job)).is(200).equals("parent_ids", parents)
}

func TestAPipelineHasOneGraphHoweverItIsCut(t *testing.T) {
	each(t, func(h *harness) {
		pipeline := []string{align, align, `"array": {"items": [{"name": "align"}]}`, align, afterAlign}
		for cut := 1; cut < len(pipeline); cut++ {
			first, second := bunchOf(pipeline[:cut]...), bunchOf(pipeline[cut:]...)

			staged := h.create(`{}`)
			h.post(staged+"/jobs", first).fresh()
			h.post(staged+"/jobs?dry_run=true", second).has(`{"n_edges": 4}`)
			h.post(staged+"/jobs", second).fresh()
			h.post(staged+"/commit", `{"n_jobs": 5}`).fresh()
			h.wantParentIDs(staged, 5, "[1, 2, 3, 4]")

			appended := h.create(`{"jobs": ` + first + `}`)
			h.post(appended+"/jobs", second).fresh()
			h.wantParentIDs(appended, 5, "[1, 2, 3, 4]")
		}
	})
}

func TestANameThatComesTooLateIsRefused(t *testing.T) {
	each(t, func(h *harness) {
		b := h.create(`{}`)
		h.post(b+"/jobs", bunchOf(align)).fresh()
		h.post(b+"/jobs?dry_run=true", bunchOf(afterAlign)).is(200)
		h.post(b+"/jobs", bunchOf(afterAlign, `"after": ["nothing"]`)).refused(batch.CodeInvalid)
		// Neither of those two was stored, so it is not yet too late.
		waiter := bunchOf(align, afterAlign)
		first := h.key("k").post(b+"/jobs", waiter).fresh()

		h.restart()
		late := bunchOf(`"name": "other"`, align, align)
		h.post(b+"/jobs?dry_run=true", late).refused(batch.CodeInvalid, `"align" comes too late`)
		h.post(b+"/jobs", late).refused(batch.CodeInvalid, `"align" comes too late`, "2-3").at("/1/name")
		h.post(b+"/jobs", bunchOf(`"array": {"items": [{}, {"name": "align"}]}`)).at("/0/array/items/1/name")
		h.key("k").post(b+"/jobs", waiter).replays(first)
		h.wantObjects(2)

		h.post(b+"/jobs", bunchOf(`"after": ["align"]`)).fresh()
		h.post(b+"/commit", `{"n_jobs": 4}`).fresh()
		h.post(b+"/jobs", bunchOf(align)).fresh()
		h.wantParentIDs(b, 4, "[1, 2]")
	})
}

func TestNamesInOtherUpdates(t *testing.T) {
	each(t, func(h *harness) {
		b := h.create(`{"jobs": ` + bunchOf(align) + `}`)
		h.post(b+"/updates", `{"n_jobs": 2}`).has(`{"start_job_id": 2}`)
		h.post(b+"/updates", `{"n_jobs": 2}`).has(`{"start_job_id": 4}`)
		h.post(b+"/jobs?update=2", bunchOf(align)).fresh()
		h.post(b+"/jobs", bunchOf(align)).has(`{"start_job_id": 6}`)

		// Job 2 is not committed, and job 6 is of a later update.
		h.post(b+"/jobs?update=3", bunchOf(afterAlign)).refused(batch.CodeInvalid, "job 6 is named")
		h.post(b+"/jobs?update=3", bunchOf(align, afterAlign)).fresh()
		h.post(b+"/jobs?update=2", bunchOf(align)).fresh()
		h.post(b+"/updates/3/commit", nil).fresh()
		h.wantParentIDs(b, 5, "[1, 4]")

		h.post(b+"/jobs", bunchOf(align+`, "after": ["align"]`)).refused(batch.CodeInvalid, "cycle")
	})
}

func TestAfterEachMeansTheArrayOfItsOwnUpdate(t *testing.T) {
	each(t, func(h *harness) {
		const array, follower = align + `, "array": {"count": 2}`, `"after_each": ["align"], "array": {"count": 2}`
		b := h.create(`{"jobs": ` + bunchOf(array) + `}`)
		h.post(b+"/jobs", bunchOf(follower)).fresh()
		h.wantParentIDs(b, 4, "[2]")
		h.post(b+"/jobs", bunchOf(array, follower)).fresh()
		h.wantParentIDs(b, 8, "[6]")
		h.post(b+"/jobs", bunchOf(follower)).refused(batch.CodeInvalid, "not one array")

		h.post(b+"/updates", `{"n_jobs": 6}`).has(`{"update_id": 4}`)
		h.post(b+"/jobs?update=4", bunchOf(array)).fresh()
		h.post(b+"/jobs?update=4", bunchOf(array, follower)).refused(batch.CodeInvalid, "not one array")
		h.post(b+"/jobs?update=4", bunchOf(follower)).fresh()
		h.post(b+"/jobs?update=4", bunchOf(array)).refused(batch.CodeInvalid, "too late")
		h.post(b+"/jobs?update=4", bunchOf(follower)).fresh()
		h.post(b+"/updates/4/commit", nil).fresh()
		h.wantParentIDs(b, 12, "[10]")
	})
}

func TestBunchesThatRaceGiveTheWholeGraphOrARefusal(t *testing.T) {
	each(t, func(h *harness) {
		servers := []*server{h.server, h.startServer()}
		withID := func(id int, members string) string { return bunchOf(fmt.Sprintf(`"job_id": %d, %s`, id, members)) }
		const waiter = 5
		for range 10 {
			b := h.create(`{}`)
			h.post(b+"/jobs", withID(1, align)).fresh()
			replies := together(waiter-1, func(i int) *reply {
				members := align
				if i+2 == waiter {
					members = afterAlign
				}
				return h.via(servers[i%2]).post(b+"/jobs", withID(i+2, members))
			})
			replies[waiter-2].fresh()
			accepted := []int{1}
			for id := 2; id < waiter; id++ {
				if r := replies[id-2]; r.status == 200 {
					accepted = append(accepted, id)
				} else {
					r.refused(batch.CodeInvalid, "too late")
					h.post(b+"/jobs", withID(id, `"name": "other"`)).fresh()
				}
			}
			h.post(b+"/commit", object{"n_jobs": waiter}).fresh()
			h.wantParentIDs(b, waiter, toJSON(accepted))
		}
	})
}

func TestAppendsThatRaceEachWaitForAllEarlierJobsOfTheName(t *testing.T) {
	each(t, func(h *harness) {
		const appends = 8
		through, b := h.spread(2), h.create(oneJobBatch)
		for _, r := range together(appends, func(i int) *reply { return through(i).post(b+"/jobs", bunchOf(align, afterAlign)) }) {
			r.fresh()
		}
		var aligns []int
		for id := 2; id <= 2*appends; id += 2 {
			aligns = append(aligns, id)
			h.wantParentIDs(b, id+1, toJSON(aligns))
		}
	})
}
