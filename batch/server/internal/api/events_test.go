package api_test

import (
	"context"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/e2e/sheaftest"
)

func TestEventsNameEachChange(t *testing.T) {
	each(t, func(h *harness) {
		b := h.create(`{"jobs": [{"name": "a", "command": "hold"}, {"command": "true", "after": ["a"]}]}`)
		h.get(b + "/events?after=1&wait=10ms").has(`{"events": [], "last_serial": 1}`)
		other := h.startServer()
		woken := inBackground(func() *reply { return h.via(other).get(b + "/events?after=1&wait=1h") })
		running := h.startDriver(1).await(b + "/jobs/1")
		woken().has(`{"events": [{"serial": 2}], "last_serial": 2}`)
		running.exit(1)
		h.completed(b)
		h.get(b + "/events?after=0").has(`{"last_serial": 4, "events": [
			{"serial": 1, "type": "create", "state": "running", "job_ids": "1-2", "counts": {"Ready": 1, "Pending": 1}},
			{"serial": 2, "type": "jobs", "jobs": {"Running": "1"}},
			{"serial": 3, "type": "jobs", "jobs": {"Failed": "1"}},
			{"serial": 4, "type": "jobs", "jobs": {"Cancelled": "2"}, "state": "failure", "time": "2030-01-01T00:00:00Z"}]}`)
		h.get(b + "/events?after=1&limit=2").has(`{"events": [{"serial": 2}, {"serial": 3}], "last_serial": 3}`)

		h.get(b+"/events?after=5").refused(batch.CodeInvalid, "its last is 4")
		h.get(b + "/events?after=-1").refused(batch.CodeInvalid)
		h.with("Accept", "text/event-stream").with("Last-Event-ID", "5").get(b + "/events").refused(batch.CodeInvalid)
	})
}

func TestNoEventIsMissedOrDoubledWhileJobsFinish(t *testing.T) {
	each(t, func(h *harness) {
		n := 200
		if testing.Short() {
			n = 30
		}
		readers := h.spread(2)
		b := h.create(object{"jobs": []object{{"command": "true", "array": object{"count": n}}, {"command": "hold", "priority": -1}}})
		ended := func(events []batch.Event) bool { return len(events) > 0 && events[len(events)-1].State.Complete() }

		var polled []batch.Event
		polling := inBackground(func() (r *reply) {
			for i, after := 0, int64(0); !ended(polled); i++ {
				if r = readers(i).get(fmt.Sprintf("%s/events?wait=1m&after=%d", b, after)); r.status != 200 || h.t.Context().Err() != nil {
					break
				}
				page := decoded[batch.EventPage](r)
				polled, after = append(polled, page.Events...), page.LastSerial
			}
			return r
		})
		r := h.startDriver(4)
		steering := inBackground(func() (last *reply) {
			for i := range 10 {
				last = readers(i).patch(b, object{"max_running": 4 + i})
			}
			return last
		})

		// Like a browser, this reader comes back to its first URL with the last id that it saw.
		var streamed []batch.Event
		for i, released := 0, false; !ended(streamed); i++ {
			s := readers(i).with("Last-Event-ID", strconv.Itoa(len(streamed))).subscribe(b + "/events?after=0")
			for j := 0; j < 7 && !ended(streamed); j++ {
				streamed = append(streamed, s.event())
				if !released && streamed[len(streamed)-1].Counts.Success == int64(n) {
					steering().is(200)
					r.await(jobPath(b, n+1)).exit(0)
					released = true
				}
			}
			s.close()
		}
		polling().is(200)

		all := decoded[batch.EventPage](h.get(b + "/events")).Events
		if !reflect.DeepEqual(polled, all) || !reflect.DeepEqual(streamed, all) {
			h.t.Errorf("of %d events, the poll saw %d and the stream %d, or they differ", len(all), len(polled), len(streamed))
		}
		entries := map[string]int{}
		for i, event := range all {
			if event.Serial != int64(i+1) {
				h.t.Fatalf("event %d has the serial %d", i+1, event.Serial)
			}
			for state, ids := range event.Jobs {
				for _, id := range expand(ids) {
					entries[fmt.Sprint(id, state)]++
				}
			}
		}
		for id := 1; id <= n+1; id++ {
			if started, passed := entries[fmt.Sprint(id, batch.Running)], entries[fmt.Sprint(id, batch.Success)]; started != 1 || passed != 1 {
				h.t.Errorf("job %d started in %d events and succeeded in %d", id, started, passed)
			}
		}
	})
}

// expand lists a set of ids such as "1,3-5", whose form the contract has checked.
func expand(set string) (ids []int) {
	for part := range strings.SplitSeq(set, ",") {
		ends := strings.Split(part, "-")
		first, _ := strconv.Atoi(ends[0])
		last, _ := strconv.Atoi(ends[len(ends)-1])
		for id := first; id <= last; id++ {
			ids = append(ids, id)
		}
	}
	return ids
}

func TestEventStreamEndsWithItsBatchOrServer(t *testing.T) {
	h := onSQLite(t)
	stopping, stop := context.WithCancel(t.Context())
	h.options.Stopping = stopping
	h.restart()
	doomed, b := h.create(oneJobBatch), h.create(oneJobBatch)
	ofDoomed, ofB := h.subscribe(doomed+"/events?after=1"), h.subscribe(b+"/events?after=1")
	h.delete(doomed).is(204)
	ofDoomed.ends()
	stop()
	ofB.ends()
}

// A handler that stayed would keep the next request on its connection waiting.
func TestHeadOfAStreamReturns(t *testing.T) {
	h := onSQLite(t)
	b := h.create(oneJobBatch)
	h.with("Accept", "text/event-stream").with("X-Request-Id", "events").do("HEAD", b+"/events", nil).is(200).with("Content-Type", "text/event-stream")
	sheaftest.Eventually(h.t, "the handler returns", func() bool { return strings.Contains(h.log.String(), `"id":"events"`) })
	h.do("HEAD", b+"/jobs/1/log?follow", nil).is(200).with("Content-Length", "0")
}
