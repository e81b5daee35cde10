//go:build linux

package kubetest

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/e2e/sheaftest"
	"example.com/sheaf/batch/executor/kube"
)

func TestPlacement(t *testing.T) {
	s := newSite(t, settings{kubernetes: "tiers: {urgent: urgent-jobs}\npools: {standard: {node_selector: {pool: standard}, tolerations: [{key: spot, operator: Exists}]}}"})
	s.grant("tiers/urgent")
	s.grant("dedicated/lab")
	s.grant("dedicated/elsewhere")
	placed := func(placement object) object { return object{"command": atGate, "placement": placement} }
	zone := func(kind string) []object { return []object{{"label": "zone", kind: []string{"a", "b"}}} }

	stuck := s.submit(placed(object{"nodes": zone("not_in")}), placed(object{"dedicated": "elsewhere"}), object{"command": "true", "resources": object{"gpu": 1}})
	id := s.submit(placed(object{"nodes": zone("in"), "dedicated": "lab", "tier": "urgent", "unreachable": "90s"}))
	pod := s.pod(id, 1)
	for _, want := range []string{
		`"priorityClassName":"urgent-jobs"`, `"nodeSelector":{"pool":"standard"}`, `{"key":"spot","operator":"Exists"}`, `"serviceAccountName":"job"`,
		`{"key":"node.kubernetes.io/unreachable","operator":"Exists","effect":"NoExecute","tolerationSeconds":90}`,
	} {
		if got := encode(t, pod.Spec); !strings.Contains(got, want) {
			t.Errorf("the pod lacks %s: %s", want, got)
		}
	}
	s.awaitWaiting(stuck, 1, "node affinity")
	s.awaitWaiting(stuck, 2, "node affinity")
	s.awaitWaiting(stuck, 3, "Insufficient nvidia.com/gpu")
	s.cancel(stuck)
	s.finish(stuck, batch.StateCancelled)

	twin := object{"name": "twin", "command": "echo started; " + atGate, "placement": object{"one_per": []string{"host"}}}
	twins := s.submit(twin)
	s.awaitLog(twins, 1, "started")
	s.Must(http.StatusOK, http.MethodPost, fmt.Sprintf("/batches/%d/jobs", twins), encode(t, s.small(twin)))
	s.awaitWaiting(twins, 2, "anti-affinity")
	s.gateServer.openGate()
	s.finish(id, batch.StateSuccess)
	s.finish(twins, batch.StateSuccess)

	s.grant("tiers/unheard-of")
	refusal := s.Must(http.StatusBadRequest, http.MethodPost, "/batches", `{"jobs": [{"command": "true", "placement": {"tier": "unheard-of"}}]}`)
	if !strings.Contains(refusal.String(), "the tiers are urgent") {
		t.Errorf("got %v", refusal)
	}
}

func TestProjectHasItsNamespaceAndWaitsForItsQuota(t *testing.T) {
	t.Parallel()
	requireCluster(t)
	own := newNamespace(t)
	own.send(http.MethodPost, "/serviceaccounts", object{"metadata": object{"name": "lab"}})
	own.send(http.MethodPost, "/resourcequotas", object{"metadata": object{"name": "full"}, "spec": object{"hard": object{"pods": "0"}}})
	eventually(t, "the quota to be in force", func() bool { return len(list[corev1.ResourceQuota](own, "/resourcequotas")[0].Status.Hard) > 0 })
	s := startSite(t, settings{kubernetes: fmt.Sprintf("projects: {default: {namespace: %s, service_account: lab}}", own.name)})
	id := s.submit(object{"command": atGate})
	s.awaitWaiting(id, 1, "exceeded quota")
	own.send(http.MethodDelete, "/resourcequotas/full", nil)
	eventually(t, "the job to stop waiting", func() bool { return s.Job(id, 1).WaitingFor == nil })
	eventually(t, "a pod under the project's account", func() bool {
		return len(list[corev1.Pod](own, "/pods?fieldSelector=spec.serviceAccountName=lab")) == 1
	})
	s.gateServer.openGate()
	s.finish(id, batch.StateSuccess)
	s.wantAttempts(id, 1, "exited 0")
	own.awaitEmpty()
}

func TestServerSaysWhichRightsItLacks(t *testing.T) {
	t.Parallel()
	requireCluster(t)
	env := sheaftest.NewEnv(t)
	env.Vars["KUBECONFIG"] = env.Write("kubeconfig", fmt.Sprintf(kubeconfigText, cluster.connection.Host, cluster.connection.CAFile, cluster.token))
	result := env.Run("serve", "--executor", "kubernetes", "--config", env.Write("sheaf.yaml", "kubernetes: {namespace: default}"))
	if result.Code == 0 || !strings.Contains(result.Stderr, "cannot list pods in the namespace default") {
		t.Errorf("got %+v", result)
	}
}

func TestWorkersAreThePoolsNodes(t *testing.T) {
	t.Parallel()
	requireCluster(t)
	e := newNamespace(t).executor(map[string]kube.Pool{
		"standard": {NodeSelector: map[string]string{"pool": "standard"}}, "spot": {NodeSelector: map[string]string{"pool": "spot"}},
	})
	eventually(t, "the node to be counted", func() bool { n, known := e.Workers("standard"); return n == 1 && known })
	if n, known := e.Workers("spot"); n != 0 || !known {
		t.Errorf("a pool with no nodes has %d workers (known: %v)", n, known)
	}
	if _, known := e.Workers("highmem"); known {
		t.Error("a pool with no selector has a count")
	}
}

func TestPlanSetsWhatAPoolAdmits(t *testing.T) {
	s := newSite(t, settings{standard: "cores: 1, max_workers: 3, target_time: 1s, inertia: 0, overhead: false"})
	// The pods wait for a node that does not exist, so that the real one stays free for other tests.
	nowhere := object{"nodes": []object{{"label": "zone", "in": []string{"none"}}}}
	id := s.submit(object{"command": "true", "resources": object{"cpu": 0.5}, "placement": nowhere, "array": object{"count": 1000}})
	plan := func() batch.PoolCapacity { return sheaftest.Get[batch.Capacity](s.Client, "/capacity").Pools[0] }
	pods := func() int { return len(list[struct{}](s.namespace, "/pods")) }
	eventually(t, "a plan that has seen three full workers", func() bool { p := plan(); return p.Workers == 3 && p.NRunning >= 6 })
	eventually(t, "their pods", func() bool { return pods() >= 6 })
	s.awaitWaiting(id, 6, "no node can take the pod")
	if p, n := plan(), pods(); n != 6 || p.NRunning != 6 || p.NReady != 994 || p.Needed <= 3 {
		t.Errorf("there are %d pods under the plan %+v", n, p)
	}
	s.cancel(id)
	s.finish(id, batch.StateCancelled)
	eventually(t, "the plan to shrink", func() bool { return plan().Workers == 0 })
}
