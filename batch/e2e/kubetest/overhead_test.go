//go:build linux

package kubetest

import (
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/e2e/sheaftest"
)

var (
	benchJobs  = flag.Int("jobs", 200, "how many jobs BenchmarkTrivialJobs runs each way")
	benchFiles = flag.Int("files", 50_000, "how many files BenchmarkManyFiles copies each way")
)

// BenchmarkOneJob times a trivial job from its submission to its end, with each kind of pod.
func BenchmarkOneJob(b *testing.B) {
	requireCluster(b)
	s := startSite(b, settings{})
	timeJob := func(job object) time.Duration {
		job["resources"] = object{"cpu": 1}
		began := time.Now()
		s.Finish(s.submit(job), batch.StateSuccess)
		took := time.Since(began)
		s.awaitEmpty()
		return took
	}
	var plain, kept, named time.Duration
	for b.Loop() {
		plain += timeJob(object{"command": "true"})
		kept += timeJob(keepingScratch(object{"command": "true"}))
		named += timeJob(object{"command": "touch f", "output_files": copies("f", "batch://f")})
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(plain.Seconds()/float64(b.N), "no-outputs-s")
	b.ReportMetric(kept.Seconds()/float64(b.N), "default-s")
	b.ReportMetric(named.Seconds()/float64(b.N), "one-output-s")
}

// BenchmarkManyFiles times a job that writes many small files and one that reads them. It fails if
// the containers that copy them run out of memory.
func BenchmarkManyFiles(b *testing.B) {
	requireCluster(b)
	s := startSite(b, settings{})
	for b.Loop() {
		id := s.submit(manyFiles("parent", *benchFiles), countByAttempt("parent"))
		for !sheaftest.Get[batch.Batch](s.Client, "/batches/%d?wait=30s", id).Complete {
			continue
		}
		s.wantAttempts(id, 1, "exited 0")
		s.wantLog(id, 2, fmt.Sprintf("%d 1\n", *benchFiles))
	}
}

// BenchmarkTrivialJobs times jobs from submission to the batch's end, and the same pods from the
// first create until all have succeeded. Only Sheaf's time includes reading logs and removing pods.
func BenchmarkTrivialJobs(b *testing.B) {
	requireCluster(b)
	s := startSite(b, settings{})
	id := s.submit(object{"command": "true"})
	model := s.pod(id, 1).Spec
	model.NodeName = ""
	s.finish(id, batch.StateSuccess)
	s.awaitEmpty()

	var direct, sheaf time.Duration
	for b.Loop() {
		began := time.Now()
		runDirectly(s.namespace, model, *benchJobs)
		direct += time.Since(began)
		s.send(http.MethodDelete, "/pods", nil)
		s.awaitEmpty()
		awaitQuietNode(b)

		began = time.Now()
		id := s.submit(object{"command": "true", "array": object{"count": *benchJobs}})
		for !sheaftest.Get[batch.Batch](s.Client, "/batches/%d?wait=30s", id).Complete {
			continue
		}
		sheaf += time.Since(began)
		s.Finish(id, batch.StateSuccess)
		s.awaitEmpty()
		awaitQuietNode(b)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(direct.Seconds()/float64(b.N), "direct-s")
	b.ReportMetric(sheaf.Seconds()/float64(b.N), "sheaf-s")
	b.ReportMetric(sheaf.Seconds()/direct.Seconds(), "sheaf/direct")
}

// awaitQuietNode waits until the kubelet has cleared away the pods that were deleted.
func awaitQuietNode(b *testing.B) {
	eventually(b, "the node to clear up", func() bool {
		left, err := os.ReadDir(filepath.Join(os.Getenv("KUBE_DIR"), "kube-state", "kubelet", "pods"))
		sheaftest.Must(b, err)
		return len(left) == 0
	})
}

func runDirectly(n namespace, spec corev1.PodSpec, count int) {
	watch := n.open(http.MethodGet, "/pods?watch=true&timeoutSeconds=1800", nil)
	defer watch.Close()
	ended := make(chan error, 1)
	go func() {
		changes, succeeded := json.NewDecoder(watch), map[string]bool{}
		var err error
		for err == nil && len(succeeded) < count {
			var change struct{ Object corev1.Pod }
			err = changes.Decode(&change)
			if pod := change.Object; pod.Status.Phase == corev1.PodSucceeded {
				succeeded[pod.Name] = true
			} else if pod.Status.Phase == corev1.PodFailed {
				err = fmt.Errorf("the pod %s failed: %s", pod.Name, pod.Status.Message)
			}
		}
		ended <- err
	}()
	for i := range count {
		n.send(http.MethodPost, "/pods", corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("direct-", i)}, Spec: spec})
	}
	sheaftest.Must(n.t, <-ended)
}
