//go:build unix

package servicetest

import (
	"net/http"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/e2e/sheaftest"
	"example.com/sheaf/db/dbtest"
)

func TestASecondServerTakesOverMidRollout(t *testing.T) {
	sheaftest.SkipIfShort(t)
	t.Parallel()
	r := newRig(t, dbtest.MySQLURL(t), "lease: 10s")
	wait, open := r.gate()
	s := r.submit(kept("v1", 3)).up(3)
	addresses, first := s.addresses(), r.server
	r.server = r.env.Launch("sheaf", "serve", "--config", r.config).Await()
	r.Client = r.server.Admin()
	t.Cleanup(r.stop)
	s.replace(kept("v2", 3, "[ $SHEAF_INSTANCE = 0 ] || "+wait), settings{}).shows("rolling_forward: 2/ready#2 2/starting#2 1/ready#1")
	first.Kill()
	s.shows("rolling_forward: 2/ready#3 2/starting#3 1/ready#2")
	open()
	s.shows("rolled_forward: 2/ready#3 2/ready#3 2/ready#3").answers(addresses, "v2@0 v2@1 v2@2")
}

func TestAJobMayBecomeAServiceOrStopBeingOneWhileItDoesNotRun(t *testing.T) {
	r := onSQLite(t)
	wait, open := r.gate()
	named := func(name string, spec batch.Spec, after ...string) batch.Spec {
		spec.Name, spec.After = name, after
		return spec
	}
	gate := r.submit(named("gate", job(wait)), named("web", job("false"), "gate"), named("was", kept("v1", 1), "gate"),
		job(fetchCommand+` && [ -z "${SHEAF_SERVICE_WAS_HTTP:-}" ] && [ $SHEAF_ATTEMPT = 2 ]`, "web", "was"))
	becomes, was, dependent := gate.job(2), gate.job(3), gate.job(4)
	r.Must(http.StatusOK, http.MethodPut, becomes.path(), r.encode(web("web", "v2", 2)))
	r.Must(http.StatusOK, http.MethodPut, was.path(), r.encode(named("was", job("true"))))
	open()
	gate.batchEnds(batch.StateFailure)
	wantInOrder(t, dependent.log(), "v2@0\nv2@1\n")
	gate.post(gate.batchPath() + "/rerun")
	gate.batchEnds(batch.StateSuccess)

	// After it has run as the one, and then as the other.
	s := r.submit(web("web", "v1", 1, "exit 9"), job("true", "web"))
	for _, next := range []batch.Spec{named("web", job("false")), web("web", "v3", 1)} {
		s.batchEnds(batch.StateFailure)
		r.Must(http.StatusOK, http.MethodPut, s.path(), r.encode(next))
		s.post(s.batchPath() + "/rerun")
	}
	s.batchEnds(batch.StateSuccess)
	s.shows("none: 3/stopped#4")
}

func TestCancellingOrDeletingABatchMidRolloutStopsEveryVersion(t *testing.T) {
	r := onSQLite(t)
	midRollout := func() ref {
		return r.submit(kept("v1", 2)).up(2).replace(kept("v2", 2), settings{Watch: "1h"}).shows("rolling_forward: 2/ready#2 1/ready#1")
	}
	cancelled, deleted := midRollout(), midRollout()
	addresses := append(cancelled.addresses(), deleted.addresses()...)
	cancelled.post(cancelled.batchPath() + "/cancel")
	r.Must(http.StatusNoContent, http.MethodDelete, deleted.batchPath(), "")
	cancelled.batchEnds(batch.StateCancelled)
	cancelled.shows("aborted: 2/stopped#2 1/stopped#1")
	r.submit(withCPU("4", job("true"))).batchEnds(batch.StateSuccess) // it needs all the room that they had
	cancelled.answers(addresses, "- - - -")
}
