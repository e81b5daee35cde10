package db_test

import (
	"crypto/sha256"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/outline"
)

func (f *fixture) wantOutline(id int64, sampled bool, want string) {
	f.t.Helper()
	o, err := f.Outline(f.t.Context(), id)
	f.ok(err)
	tallies, err := f.Tally(f.t.Context(), id, o)
	f.ok(err)
	var got strings.Builder
	for i, node := range o.Nodes {
		fmt.Fprintf(&got, "%s %s: %d ready, %d pending; ", node.Label, node.IDs, tallies[i].Ready, tallies[i].Pending)
	}
	f.equal("the outline", fmt.Sprint(got.String(), o.Edges), want)
	f.equal("sampled", o.Sampled, sampled)
}

func TestOutlineHasEdgesBetweenBunchesAndNoStagedJob(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		id := f.create(jobs(`"name":"a",`+array(3), `"name":"b","after":["a"]`))
		f.done(f.add(id, 0, `"name":"c","parent_ids":[1,4],`+array(2)))
		f.done(f.reserve(id, 1))
		f.done(f.add(id, 3, `"name":"staged","job_id":7,"parent_ids":[4]`))
		f.wantOutline(id, false, "a 1-3: 3 ready, 0 pending; b 4: 0 ready, 1 pending; c 5-6: 0 ready, 2 pending; [{0 1} {0 2} {1 2}]")

		relatives, err := f.Relatives(t.Context(), id, 4, []int64{1, 2, 3}, 1)
		f.ok(err)
		f.equal("the relatives", []any{len(relatives.Parents), relatives.Parents[0].JobID, len(relatives.Children), relatives.Children[0].Name, relatives.NChildren}, "[1 1 1 c 2]")
	})
}

func TestOutlineOfALargeBatchFindsItsRuns(t *testing.T) {
	each(t, func(_ *testing.T, f *fixture) {
		const n = outline.ExactJobs/2 + 500
		id := f.create(jobs(`"name":"a",`+array(n), `"name":"b","after_each":["a"],`+array(n), `"name":"c","after":["b"]`))
		f.wantOutline(id, true, "a 1-3000: 3000 ready, 0 pending; b 3001-6000: 0 ready, 3000 pending; c 6001: 0 ready, 1 pending; [{0 1} {1 2}]")
	})
}

func TestHistoryIsSpreadFromTheFirstEventToTheLast(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		id := f.create(jobs(""))
		for range 8 {
			f.done(f.add(id, 0, ""))
		}
		for n, want := range map[int64]string{3: "[1 5 9] false", 9: "[1 2 3 4 5 6 7 8 9] true"} {
			events, whole, err := f.History(t.Context(), id, n)
			f.ok(err)
			var ready []int64
			for _, e := range events {
				f.equal("an event's state", e.State, batch.StateRunning)
				ready = append(ready, e.Counts.Ready)
			}
			f.equal("the ready jobs", fmt.Sprint(ready, whole), want)
		}
	})
}

func TestHistoryLeavesOutJobIDsAndReportsDamage(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		id := f.create(jobs(""))
		// The ids come first, so nothing may rely on the order of the keys or on the length of the lists.
		ids := strings.Repeat("1,", 100_000) + "1"
		stored := `{"job_ids":"` + ids + `","jobs":{"Ready":"` + ids + `"},"serial":1,"time":"2026-01-02T03:04:05.678Z",` +
			`"type":"create","state":"running","counts":{"Pending":9007199254740993,"Ready":1}}`
		f.exec("UPDATE events SET event = ? WHERE batch_id = ?", []byte(stored), id)
		events, _, err := f.History(t.Context(), id, 10)
		f.ok(err)
		want := []batch.Event{{
			Serial: 1, Time: time.Date(2026, 1, 2, 3, 4, 5, 678e6, time.UTC), Type: batch.ActCreate,
			State: batch.StateRunning, Counts: batch.Counts{Pending: 9007199254740993, Ready: 1},
		}}
		if !reflect.DeepEqual(events, want) {
			t.Errorf("the history is %.500s, want %+v", fmt.Sprintf("%+v", events), want)
		}

		for _, broken := range []string{stored[:500], "\xff\x00"} {
			f.exec("UPDATE events SET event = ? WHERE batch_id = ?", []byte(broken), id)
			_, _, err = f.History(t.Context(), id, 10)
			f.equal("the error for a broken event", batch.CodeOf(err), batch.CodeDamaged)
		}
	})
}

func TestASessionExpiresAndIsThenRemoved(t *testing.T) {
	each(t, func(t *testing.T, f *fixture) {
		token, first, second := sha256.Sum256([]byte("token")), []byte("first"), []byte("second")
		f.ok(f.CreateUser(t.Context(), batch.NewUser{Name: "visitor"}, nil))
		f.done(f.CreateToken(t.Context(), "visitor", "", token[:], "", nil))
		inForce := func() bool {
			holder, err := f.AuthenticateSession(t.Context(), first)
			f.ok(err)
			return holder != nil && holder.Name == "visitor"
		}
		f.ok(f.CreateSession(t.Context(), first, token[:], time.Hour))
		f.equal("in force at first", inForce(), true)
		f.Clock.Advance(time.Hour)
		f.equal("in force after its time", inForce(), false)
		f.ok(f.CreateSession(t.Context(), second, token[:], time.Hour))
		f.equal("sessions", f.rows("sessions"), 1)
	})
}
