//go:build linux

package kubetest

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/e2e/sheaftest"
)

// web is a service whose instances answer with their version and number.
func web(version string, service object) object {
	service["ports"], service["ready"] = []string{"http"}, object{"port": "http", "path": "/"}
	return object{"name": "web", "service": service, "env": object{"VERSION": version}, "resources": object{"cpu": 0.05},
		"command": `[ "$VERSION" = broken ] && exit 1; echo "$VERSION $SHEAF_INSTANCE" >index.html; trap exit TERM; httpd -f -p "$SHEAF_PORT_HTTP" & wait`}
}

// ask returns what answers at an address, or "".
func ask(address string) string {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 10 * time.Second}
	reply, err := client.Get("http://" + address + "/")
	if err != nil {
		return ""
	}
	defer reply.Body.Close()
	body, _ := io.ReadAll(reply.Body)
	return strings.TrimSpace(string(body))
}

func TestJobsQueryAServiceThatIsThenGone(t *testing.T) {
	s := newSite(t, settings{})
	id := s.submit(
		web("v1", object{"instances": 2}),
		object{"name": "tcp", "command": `trap exit TERM; httpd -f -p "$SHEAF_PORT_RAW" & wait`, "service": object{"ports": []string{"raw"}, "ready": object{"port": "raw"}}},
		object{"name": "portless", "command": "touch '$(up)'; " + untilStopped, "service": object{"ready": object{"command": []string{"test", "-e", "$(up)"}}}},
		object{"after": []string{"web", "tcp", "portless"},
			"command": `set -e; nc "${SHEAF_SERVICE_TCP_RAW%:*}" "${SHEAF_SERVICE_TCP_RAW#*:}" </dev/null; IFS=,; for a in $SHEAF_SERVICE_WEB_HTTP; do wget -qO- "http://$a/"; done`},
	)
	s.finish(id, batch.StateSuccess)
	s.wantLog(id, 4, "v1 0\nv1 1\n")
	s.awaitEmpty()
}

func (s *site) rollout(id int64) batch.Rollout {
	s.t.Helper()
	return sheaftest.Get[batch.Rollout](s.Client, "/batches/%d/jobs/1/rollout", id)
}

// startWeb returns a batch whose first job is a service at v1, and its instances' addresses once all are ready.
func (s *site) startWeb(instances int) (id int64, addresses []string) {
	s.t.Helper()
	id = s.submit(web("v1", object{"instances": instances, "keep": true}))
	eventually(s.t, "all instances to be ready", func() bool {
		addresses = nil
		for _, instance := range s.rollout(id).Instances {
			if instance.State == batch.InstanceReady {
				addresses = append(addresses, instance.Addresses["http"])
			}
		}
		return len(addresses) == instances
	})
	return id, addresses
}

func (s *site) replaceWeb(id int64, version string, instances int) {
	s.t.Helper()
	spec := s.small(web(version, object{"instances": instances, "keep": true, "rollout": object{"watch": "1s", "min_ready": instances - 1, "in_place": true}}))
	s.Must(http.StatusOK, http.MethodPut, fmt.Sprintf("/batches/%d/jobs/1", id), encode(s.t, spec), "If-Match", fmt.Sprintf(`"%d"`, s.Job(id, 1).Version))
}

func (s *site) awaitRollout(id int64, want batch.RolloutState, version string, addresses []string) {
	s.t.Helper()
	var r batch.Rollout
	eventually(s.t, "the rollout to end", func() bool { r = s.rollout(id); return r.State != batch.RolloutNone && !r.State.Active() })
	if r.State != want {
		s.t.Fatalf("the rollout is %s, want %s", encode(s.t, r), want)
	}
	for i, address := range addresses {
		if got := ask(address); got != fmt.Sprint(version, " ", i) {
			s.t.Errorf("instance %d answers %q at the address that it had at first, want %s", i, got, version)
		}
	}
}

func (s *site) stopWeb(id int64) {
	s.t.Helper()
	s.cancel(id)
	s.finish(id, batch.StateCancelled)
}

func TestUpdateKeepsThreeOfFourAnswering(t *testing.T) {
	s := newSite(t, settings{})
	id, addresses := s.startWeb(4)
	// The four are asked at once. One after another, a slow round could meet two in their turns.
	var counts []int
	var client sync.WaitGroup
	ctx, stop := context.WithCancel(t.Context())
	defer client.Wait()
	defer stop()
	client.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
			answers := make([]string, len(addresses))
			var round sync.WaitGroup
			for i, address := range addresses {
				round.Go(func() { answers[i] = ask(address) })
			}
			round.Wait()
			counts = append(counts, len(slices.DeleteFunc(answers, func(answer string) bool { return answer == "" })))
		}
	})
	s.replaceWeb(id, "v2", 4)
	s.awaitRollout(id, batch.RolledForward, "v2", addresses)
	stop()
	client.Wait()
	if slices.Min(counts) != 3 {
		t.Errorf("the fewest that answered must be 3, but the rounds found %v", counts)
	}
	s.stopWeb(id)
}

func TestBrokenVersionRollsBack(t *testing.T) {
	s := newSite(t, settings{})
	id, addresses := s.startWeb(2)
	s.replaceWeb(id, "broken", 2)
	s.awaitRollout(id, batch.RolledBack, "v1", addresses)
	s.stopWeb(id)
}

func TestKilledServerFinishesItsRollout(t *testing.T) {
	s := newSite(t, settings{})
	id, addresses := s.startWeb(3)
	s.replaceWeb(id, "v2", 3)
	eventually(t, "the first instance to be replaced", func() bool { return s.rollout(id).Done > 0 })
	s.server.Kill()
	if got := ask(addresses[2]); got != "v1 2" {
		t.Fatalf("with no server the last instance answers %q", got)
	}
	s.restart()
	s.awaitRollout(id, batch.RolledForward, "v2", addresses)
	for _, instance := range s.rollout(id).Instances {
		if instance.Attempt != 2 {
			t.Errorf("instance %d has had %d runs, want one for each version", instance.Instance, instance.Attempt)
		}
	}
	s.stopWeb(id)
}
