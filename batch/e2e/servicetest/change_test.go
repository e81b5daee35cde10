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
	h := newHarness(t, dbtest.MySQLURL(t), "lease: 10s")
	wait, open := sheaftest.NewGate(h.t)
	s := h.submit(kept("v1", 3)).awaitReady(3)
	addresses, first := s.addresses(), h.server
	h.server = h.env.Launch("sheaf", "serve", "--config", h.config).Await()
	h.Client = h.server.Admin()
	h.server.StopAtEnd()
	s.replace(kept("v2", 3, "[ $SHEAF_INSTANCE = 0 ] || "+wait), settings{}).awaitSummary("rolling_forward: 2/ready#2 2/starting#2 1/ready#1")
	first.Kill()
	s.awaitSummary("rolling_forward: 2/ready#3 2/starting#3 1/ready#2")
	open()
	s.awaitSummary("rolled_forward: 2/ready#3 2/ready#3 2/ready#3").wantAnswers(addresses, "v2@0 v2@1 v2@2")
}

func TestAJobMayBecomeAServiceOrStopBeingOneWhileItDoesNotRun(t *testing.T) {
	h := onSQLite(t)
	wait, open := sheaftest.NewGate(h.t)
	named := func(name string, spec batch.Spec, after ...string) batch.Spec {
		spec.Name, spec.After = name, after
		return spec
	}
	gate := h.submit(named("gate", job(wait)), named("web", job("false"), "gate"), named("was", kept("v1", 1), "gate"),
		job(fetchCommand+` && [ -z "${SHEAF_SERVICE_WAS_HTTP:-}" ] && [ $SHEAF_ATTEMPT = 2 ]`, "web", "was"))
	becomes, was, dependent := gate.job(2), gate.job(3), gate.job(4)
	h.Must(http.StatusOK, http.MethodPut, becomes.path(), h.encode(web("web", "v2", 2)))
	h.Must(http.StatusOK, http.MethodPut, was.path(), h.encode(named("was", job("true"))))
	open()
	gate.awaitBatch(batch.StateFailure)
	wantInOrder(t, dependent.log(), "v2@0\nv2@1\n")
	gate.post(gate.batchPath() + "/rerun")
	gate.awaitBatch(batch.StateSuccess)

	// After it has run as the one, and then as the other.
	s := h.submit(web("web", "v1", 1, "exit 9"), job("true", "web"))
	for _, next := range []batch.Spec{named("web", job("false")), web("web", "v3", 1)} {
		s.awaitBatch(batch.StateFailure)
		h.Must(http.StatusOK, http.MethodPut, s.path(), h.encode(next))
		s.post(s.batchPath() + "/rerun")
	}
	s.awaitBatch(batch.StateSuccess)
	s.awaitSummary("none: 3/stopped#4")
}

func TestCancellingOrDeletingABatchMidRolloutStopsEveryVersion(t *testing.T) {
	h := onSQLite(t)
	midRollout := func() jobRef {
		return h.submit(kept("v1", 2)).awaitReady(2).replace(kept("v2", 2), settings{Watch: "1h"}).awaitSummary("rolling_forward: 2/ready#2 1/ready#1")
	}
	cancelled, deleted := midRollout(), midRollout()
	addresses := append(cancelled.addresses(), deleted.addresses()...)
	cancelled.post(cancelled.batchPath() + "/cancel")
	h.Must(http.StatusNoContent, http.MethodDelete, deleted.batchPath(), "")
	cancelled.awaitBatch(batch.StateCancelled)
	cancelled.awaitSummary("aborted: 2/stopped#2 1/stopped#1")
	h.submit(withCPU("4", job("true"))).awaitBatch(batch.StateSuccess) // it needs all the room that they had
	cancelled.wantAnswers(addresses, "- - - -")
}
