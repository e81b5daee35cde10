//go:build linux

package kubetest

import (
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"example.com/sheaf/batch/e2e/sheaftest"
)

// The cluster has no DNS, MySQL or bucket, so the Service gets a known address and the one server keeps its data itself.
func TestServerRunsInTheClusterAsTheManifestsSay(t *testing.T) {
	t.Parallel()
	requireCluster(t)
	const address, token = "10.96.0.10", "a-token-that-is-long-enough-for-a-test"
	home, jobs := namespace{t, "sheaf"}, namespace{t, "sheaf-jobs"}
	apply(t, manifest(t, "jobs.yaml"))
	kubectl(t, "", "create", "secret", "generic", "sheaf", "--namespace", "sheaf", "--from-literal", "admin-token="+token,
		"--from-literal", "db=sqlite:///var/lib/sheaf/sheaf.db", "--from-literal", "store=/var/lib/sheaf/objects")
	server := manifest(t, "server.yaml", "SHEAF_IMAGE", sheafImage, "replicas: 2", "replicas: 1",
		"sheaf.sheaf.svc", address, "  selector: {app: sheaf}", "  clusterIP: "+address+"\n  selector: {app: sheaf}")
	apply(t, server)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(encode(t, list[corev1.Pod](home, "/pods")))
		}
		kubectl(t, server, "delete", "--wait=false", "--filename", "-")
		home.send(http.MethodDelete, "/secrets/sheaf", nil)
	})

	env := sheaftest.NewEnv(t)
	sheaftest.Require(t, "curl")
	curl := func(path string, args ...string) sheaftest.Result {
		return env.Spawn(append([]string{"curl", "-fsS", "--connect-timeout", "2", "-H", "Authorization: Bearer " + token, "http://" + address + ":8080" + path}, args...)...).Wait()
	}
	eventually(t, "the server", func() bool { return curl("/readyz").Code == 0 })
	job := object{"image": busybox, "command": "echo hello >f", "output_files": copies("f", "batch://f"), "resources": object{"cpu": 0.1}}
	env.Write("batch.json", encode(t, object{"jobs": []object{job}}))
	if result := curl("/batches", "-d", "@batch.json"); result.Code != 0 {
		t.Fatalf("got %+v", result)
	}
	eventually(t, "the batch to end", func() bool { return strings.Contains(curl("/batches/1?wait=5s").Stdout, `"complete":true`) })
	if got := curl("/batches/1/files/f"); got.Stdout != "hello\n" {
		t.Errorf("got %+v after %s", got, curl("/batches/1/jobs/1").Stdout)
	}
	jobs.awaitEmpty()
}
