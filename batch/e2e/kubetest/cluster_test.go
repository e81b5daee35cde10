//go:build linux

package kubetest

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"example.com/sheaf/batch/e2e/sheaftest"
	"example.com/sheaf/batch/executor/kube"
)

const (
	busybox = "localhost/busybox:test"
	// nobody has no shell, and a user that is not root.
	nobody = "localhost/nobody:test"
	// dashImage has an sh without pipefail, and a user that is not root and has no home.
	dashImage = "localhost/dash:test"
	// bashImage has the same sh, and bash.
	bashImage  = "localhost/bash:test"
	sheafImage = "localhost/sheaf:test"
)

// cluster is what all tests share.
var cluster struct {
	setUp sync.Once
	// connection and admin are the cluster's administrator's, for the tests' own use.
	connection *rest.Config
	admin      *http.Client
	// token is that of the manifests' service account, and all that the servers get.
	token string
}

func requireCluster(t testing.TB) {
	t.Helper()
	sheaftest.SkipIfShort(t)
	if !insideCluster() {
		sheaftest.SkipMissing(t, missing)
	}
	cluster.setUp.Do(func() {
		var err error
		cluster.connection, err = kube.Connection("")
		sheaftest.Must(t, err)
		cluster.admin, err = rest.HTTPClientFor(cluster.connection)
		sheaftest.Must(t, err)
		run(t, "", script, "image", os.Getenv("KUBE_DIR"), sheaftest.Build(t, sheaftest.Program))
		_, err = os.ReadFile(script) // so that go test runs again when it changes
		sheaftest.Must(t, err)
		apply(t, manifest(t, "access.yaml"))
		apply(t, `{"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "urgent-jobs"}, "value": 1000, "preemptionPolicy": "Never"}`)
		kubectl(t, "", "label", "--overwrite", "node", "node", "pool=standard", "zone=a", "sheaf/dedicated=lab")
		cluster.token = strings.TrimSpace(kubectl(t, "", "create", "token", "sheaf", "--namespace", "sheaf"))
	})
	if cluster.token == "" {
		t.Fatal("the cluster could not be set up")
	}
}

func run(t testing.TB, stdin string, argv ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, &stderr)
	}
	return string(stdout)
}

func kubectl(t testing.TB, stdin string, args ...string) string {
	t.Helper()
	return run(t, stdin, append([]string{"kubectl", "--cache-dir", filepath.Join(os.Getenv("KUBE_DIR"), "cache")}, args...)...)
}

func apply(t testing.TB, text string) {
	t.Helper()
	kubectl(t, text, "apply", "--filename", "-")
}

// manifest returns one of the examples, with each old text replaced by the new that follows it.
func manifest(t testing.TB, name string, oldNew ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(sheaftest.Root(t), "examples", "kubernetes", name))
	sheaftest.Must(t, err)
	return strings.NewReplacer(oldNew...).Replace(string(text))
}

// namespace is one that the manifests' service account may run jobs in.
type namespace struct {
	t    testing.TB
	name string
}

func newNamespace(t testing.TB) namespace {
	t.Helper()
	n := namespace{t, fmt.Sprintf("jobs-%d-%d", os.Getpid(), serial.Add(1))}
	apply(t, manifest(t, "jobs.yaml", "sheaf-jobs", n.name))
	return n
}

// executor is one that runs in the test's own process, with no server.
func (n namespace) executor(pools map[string]kube.Pool) *kube.Executor {
	n.t.Helper()
	connection := rest.AnonymousClientConfig(cluster.connection)
	connection.BearerToken = cluster.token
	config := kube.Config{Installation: n.name, Home: kube.Project{Namespace: n.name, ServiceAccount: "job"}, Pools: pools}
	e, err := kube.New(config, connection, slog.New(slog.DiscardHandler))
	sheaftest.Must(n.t, err)
	n.t.Cleanup(e.Close)
	return e
}

// open sends a request as the cluster's administrator. path follows the namespace's own.
func (n namespace) open(method, path string, body any) io.ReadCloser {
	n.t.Helper()
	var content io.Reader
	if body != nil {
		content = strings.NewReader(encode(n.t, body))
	}
	request, err := http.NewRequest(method, cluster.connection.Host+"/api/v1/namespaces/"+n.name+path, content)
	sheaftest.Must(n.t, err)
	request.Header.Set("Content-Type", "application/json")
	reply, err := cluster.admin.Do(request)
	sheaftest.Must(n.t, err)
	if reply.StatusCode >= http.StatusBadRequest {
		said, _ := io.ReadAll(reply.Body)
		reply.Body.Close()
		n.t.Fatalf("%s %s: %s %s", method, path, reply.Status, said)
	}
	return reply.Body
}

func (n namespace) send(method, path string, body any) {
	n.t.Helper()
	sheaftest.Must(n.t, n.open(method, path, body).Close())
}

// list returns the objects at a path such as /pods?labelSelector=a.
func list[T any](n namespace, path string, args ...any) []T {
	n.t.Helper()
	body := n.open(http.MethodGet, fmt.Sprintf(path, args...), nil)
	defer body.Close()
	var page struct{ Items []T }
	sheaftest.Must(n.t, json.NewDecoder(body).Decode(&page))
	return page.Items
}

func (n namespace) awaitEmpty() {
	n.t.Helper()
	for _, resource := range []string{"pods", "services", "persistentvolumeclaims"} {
		eventually(n.t, "the last of the "+resource+" to go", func() bool { return len(list[struct{}](n, "/%s", resource)) == 0 })
	}
}

// eventually asks seldom and waits long, because the cluster shares this machine's cores.
func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * sheaftest.Timeout); !done(); time.Sleep(250 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func encode(t testing.TB, value any) string {
	t.Helper()
	text, err := json.Marshal(value)
	sheaftest.Must(t, err)
	return string(text)
}
