//go:build unix

package servicetest

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/client"
	"example.com/sheaf/batch/e2e/sheaftest"
)

type settings = batch.RolloutSettings

// put sends a new spec, with a watch of 0 unless the settings have one.
func (j jobRef) put(status int, spec batch.Spec, s settings, header ...string) sheaftest.Reply {
	j.t.Helper()
	s.Watch = cmp.Or(s.Watch, "0")
	spec.Service.Rollout = &s
	return j.Must(status, http.MethodPut, j.path(), j.encode(spec), header...)
}

func (j jobRef) replace(spec batch.Spec, s settings) jobRef {
	j.t.Helper()
	j.put(http.StatusOK, spec, s, "If-Match", fmt.Sprint(j.get().Version))
	return j
}

func (j jobRef) steer(action batch.RolloutAction) jobRef {
	j.t.Helper()
	j.Must(http.StatusOK, http.MethodPost, j.path()+"/rollout/"+string(action), `{"reason": "a test"}`)
	return j
}

// stays checks that nothing moves for some of the supervisor's looks.
func (j jobRef) stays(want string) jobRef {
	j.t.Helper()
	j.awaitSummary(want)
	time.Sleep(500 * time.Millisecond)
	if got := j.summary(); got != want {
		j.t.Fatalf("it went on from %q to %q", want, got)
	}
	return j
}

func TestAClientNeverFindsFewerThanThreeOfFour(t *testing.T) {
	s := onSQLite(t).submit(kept("v1", 4)).awaitReady(4)
	addresses := s.addresses()
	for i, rollout := range []settings{{Watch: "200ms"}, {WaveSize: new(4), MinReady: 3, InPlace: true}} {
		version, fewest := i+2, 4
		s.replace(kept(fmt.Sprint("v", version), 4, "sleep 0.3"), rollout)
		s.await(string(batch.RolledForward), func() string {
			// Against the rollout's direction, so that a slow sweep cannot meet two that were down in turn.
			answering := 0
			for _, address := range slices.Backward(addresses) {
				if _, err := fetch(address, "/"); err == nil {
					answering++
				}
			}
			fewest = min(fewest, answering)
			return string(s.status().State)
		})
		if fewest != 3 {
			t.Errorf("with %s the fewest that answered were %d", s.encode(rollout), fewest)
		}
		s.wantAnswers(addresses, fmt.Sprintf("v%d@0 v%[1]d@1 v%[1]d@2 v%[1]d@3", version))
	}
}

func TestABrokenVersionRollsBackByItself(t *testing.T) {
	onBoth(t, func(t *testing.T, h *harness) {
		s := h.submit(kept("v1", 3)).awaitReady(3)
		addresses := s.addresses()
		s.replace(kept("v2", 4, "[ $SHEAF_INSTANCE != 1 ] || exit 9"), settings{MaxInstanceFailures: 1})
		s.awaitSummary("rolled_back: 1/ready#3 1/ready#4 1/ready#1").wantAnswers(addresses, "v1@0 v1@1 v1@2")
		if got := s.get(); got.State != batch.Running || got.Version != 3 || got.Granted.Instances != 3 || !strings.Contains(string(got.Spec), `"v1"`) {
			t.Errorf("the job is %s at version %d with %d instances and %s", got.State, got.Version, got.Granted.Instances, got.Spec)
		}
		wantInOrder(t, s.trail(), "replace|admin", "rollout|", "adding instance 3", "updating instance 0", "instance 1 exited with 9", "instance 1 failed on version 2",
			"rolling back instance 1", "rolling back instance 0", "removing instance 3", "rolled back from version 2")
		events := sheaftest.Get[batch.EventPage](s.Client, "%s/events", s.batchPath()).Events
		events = slices.DeleteFunc(events, func(e batch.Event) bool { return e.Type != batch.ActRollout || e.JobIDs != "1" })
		if entries := strings.Count(s.trail(), "\nrollout|"); len(events) != entries {
			t.Errorf("%d events go with %d entries in the trail", len(events), entries)
		}
		wantInOrder(t, s.append(job(fetchCommand, "web")).awaitState(batch.Success).log(), "v1@0\nv1@1\nv1@2\n")
	})
}

func TestACrashDuringTheWatchOrNeverBeingReadyRollsBack(t *testing.T) {
	s := onSQLite(t).submit(kept("v1", 1)).awaitReady(1)
	s.replace(kept("v2", 1), settings{Watch: "1h"}).stays("rolling_forward: 2/ready#2").crash(0)
	s.awaitSummary("rolling_back: 1/ready#3").steer(batch.RolloutAbort)

	never := kept("v4", 1, "sleep 600")
	never.Service.StartTimeout = "1s"
	s.replace(never, settings{}).awaitSummary("rolled_back: 1/ready#5")
	wantInOrder(t, s.trail(), "was not ready within its start_timeout of 1s")
}

func TestAServerKilledMidRolloutFinishesIt(t *testing.T) {
	onBoth(t, func(t *testing.T, h *harness) {
		wait, open := sheaftest.NewGate(h.t)
		s := h.submit(kept("v1", 3)).awaitReady(3)
		addresses := s.addresses()
		s.replace(kept("v2", 3, "[ $SHEAF_INSTANCE = 0 ] || "+wait), settings{}).awaitSummary("rolling_forward: 2/ready#2 2/starting#2 1/ready#1")
		h.restart()
		s.awaitSummary("rolling_forward: 2/ready#3 2/starting#3 1/ready#2")
		s.append(job("true", "web")).awaitState(batch.Success) // the instance in flight holds up no dependent
		open()
		s.awaitSummary("rolled_forward: 2/ready#3 2/ready#3 2/ready#3").wantAnswers(addresses, "v2@0 v2@1 v2@2")
		if attempts := s.get().Attempts; len(attempts) != 1 {
			t.Errorf("the service has the attempts %+v", attempts)
		}
	})
}

func TestFailureCountsOutliveTheServer(t *testing.T) {
	onBoth(t, func(t *testing.T, h *harness) {
		s := h.submit(kept("v1", 1)).awaitReady(1)
		s.replace(kept("v2", 1), settings{Watch: "1h", MaxInstanceFailures: 1}).awaitSummary("rolling_forward: 2/ready#2").crash(0)
		s.awaitSummary("rolling_forward: 2/ready#3")
		h.server.Stop()
		h.restart()
		s.awaitSummary("rolling_forward: 2/ready#4").crash(0)
		s.awaitSummary("rolling_back: 1/ready#5")
	})
}

func TestADependentThatWasLostWithItsServerFindsTheServiceAgain(t *testing.T) {
	h := onSQLite(t)
	s := h.submit(web("web", "v1", 2, "sleep 0.3"), job(fetchCommand+" && { [ $SHEAF_ATTEMPT = 2 ] || sleep 600; }", "web"))
	s.job(2).await("v1@0\nv1@1\n", s.job(2).log)
	h.restart()
	s.awaitBatch(batch.StateSuccess)
}

func TestTwentyConcurrentReplacesAddTwentyInstances(t *testing.T) {
	onBoth(t, func(t *testing.T, h *harness) {
		spec := job("exec sleep 600")
		spec.Name, spec.Service = "sleeper", &batch.Service{Instances: new(1), Keep: true}
		s := h.submit(spec).awaitReady(1)
		c, err := client.New(client.Config{URL: h.server.URL(), Token: h.Token})
		if err != nil {
			t.Fatal(err)
		}
		var callers sync.WaitGroup
		for range 20 {
			callers.Go(func() {
				_, err := c.Replace(t.Context(), s.batchID, s.jobID, func(spec *batch.Spec) error {
					*spec.Service.Instances++
					spec.Service.Rollout = &settings{Supersede: true, WaveSize: new(20), Watch: "0"}
					return nil
				})
				if err != nil {
					t.Error(err)
				}
			})
		}
		callers.Wait()
		// A change of the count alone restarts nothing.
		if got := s.awaitSummary("rolled_forward:" + strings.Repeat(" 1/ready#1", 21)).get(); got.Version != 21 || got.Granted.Instances != 21 {
			t.Errorf("the job has version %d and %d instances", got.Version, got.Granted.Instances)
		}
	})
}
