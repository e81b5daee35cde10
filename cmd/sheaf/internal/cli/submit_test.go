package cli_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/e2e/sheaftest"
)

// submitter is a user of a server of its own.
func submitter(t *testing.T, flags ...string) (*sheaftest.Env, *sheaftest.Server) {
	t.Helper()
	env := sheaftest.NewEnv(t)
	server := env.Launch(append([]string{"sheaf", "serve"}, flags...)...).Await()
	env.Vars["SHEAF_URL"], env.Vars["SHEAF_TOKEN"] = server.URL(), env.Token()
	return env, server
}

func jsonLines(n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, `{"name": "sample-%d", "command": "analyse --input data/%[1]d.bam --output results/%[1]d.vcf", `+
			`"attributes": {"cohort": "c%d"}, "resources": {"cpu": "250m", "memory": "512Mi"}}`+"\n", i, i%100)
	}
	return text.String()
}

// stalling passes requests on, but never answers those that stall picks.
func stalling(t *testing.T, server *sheaftest.Server, stall func(*http.Request) bool) (address string) {
	target, _ := url.Parse(server.URL())
	proxy, ended := httputil.NewSingleHostReverseProxy(target), make(chan struct{})
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if stall(r) {
			<-ended
		} else {
			proxy.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(func() { close(ended); front.Close() })
	return front.URL
}

func TestAKilledSubmitCarriesOnWithItsKey(t *testing.T) {
	t.Parallel()
	env, server := submitter(t, "--executor", "none")
	var bunches atomic.Int64
	front := stalling(t, server, func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/jobs") && bunches.Add(1) > 1 })
	jobs := env.Write("jobs.jsonl", `{"command": "report", "after": ["sample-20999"]}`+"\n"+jsonLines(21_000))

	first := env.Spawn("sheaf", "submit", jobs, "--key", "k", "--url", front)
	sheaftest.Eventually(t, "a bunch is staged", func() bool {
		batches := sheaftest.Get[batch.BatchPage](server.Admin(), "/batches").Batches
		return len(batches) == 1 && batches[0].Staged > 0
	})
	first.Kill()
	if b := sheaftest.Get[batch.Batch](server.Admin(), "/batches/1"); b.State != batch.StateOpen || b.Staged > 10_000 {
		t.Fatalf("the submit was not cut short: %+v", b)
	}

	if got := env.MustRun("submit", jobs, "--key", "k"); !strings.Contains(got, "Batch 1: 21001 jobs submitted.") {
		t.Errorf("got %q", got)
	}
	batches := sheaftest.Get[batch.BatchPage](server.Admin(), "/batches").Batches
	if len(batches) != 1 || batches[0].Counts.Ready != 21_000 || batches[0].Counts.Pending != 1 || batches[0].Staged != 0 {
		t.Errorf("got %+v", batches)
	}
}

func TestAnInterruptedSubmitUploadsOnlyWhatIsMissing(t *testing.T) {
	t.Parallel()
	env, server := submitter(t, "--executor", "none")
	front := stalling(t, server, func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/late") })
	for _, name := range []string{"kept", "changed", "late"} {
		env.Write(name, "old")
	}
	jobs := env.Write("jobs.yaml", "command: a\ninput_files: [{from: kept, to: a}, {from: changed, to: b}, {from: late, to: c}]")

	first := env.Spawn("sheaf", "submit", jobs, "--key", "k", "--url", front)
	sheaftest.Eventually(t, "two files are stored", func() bool {
		reply, err := server.Admin().Do(http.MethodGet, "/batches/1/files", nil)
		return err == nil && strings.Count(string(reply.Body), `"path":"uploads/`) == 2
	})
	first.Signal(os.Interrupt)
	if result := first.Wait(); result.Code != 130 || !strings.Contains(result.Stderr, "same --key") {
		t.Errorf("got %+v", result)
	}
	if b := sheaftest.Get[batch.Batch](server.Admin(), "/batches/1"); b.NJobs != 0 {
		t.Fatalf("a job was committed before its files: %+v", b)
	}

	env.Write("changed", "new")
	env.Write("late", "new")
	result := env.Spawn("sheaf", "submit", jobs, "--key", "k").Wait()
	if result.Code != 1 || strings.Count(result.Stderr, "has changed") != 2 {
		t.Errorf("got %+v", result)
	}

	env.Write("changed", "old")
	env.Write("late", "old")
	if got := env.MustRun("submit", jobs, "--key", "k"); !strings.Contains(got, "Batch 1: 1 job submitted, 1 file ") {
		t.Errorf("got %q", got)
	}
	for _, name := range []string{"kept", "changed", "late"} {
		if got := server.Admin().Text("/batches/1/files/uploads/%s", name); got != "old" {
			t.Errorf("%s has %q", name, got)
		}
	}
}

func TestTheExampleFilesRun(t *testing.T) {
	t.Parallel()
	env, server := submitter(t)
	example := func(name string) string { return filepath.Join(sheaftest.Root(t), "examples", name) }
	env.MustRun("submit", example("samples.yaml"), "--each", example("samples.csv"), "--wait")
	if got := server.Admin().Text("/batches/1/jobs/4/log"); got != "007 3 1.10\n008 1 0.50\nno 1 2\n" {
		t.Errorf("got %q", got)
	}
	for _, name := range []string{"commands.txt", "hello.json", "bunch.jsonl"} {
		env.MustRun("submit", example(name), "--wait")
	}
}

func TestTheDocsGiveEveryFlagOfSubmitAndReplace(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile(filepath.Join(sheaftest.Root(t), "docs", "job-files.md"))
	if err != nil {
		t.Fatal(err)
	}
	env := sheaftest.NewEnv(t)
	for word := range strings.FieldsSeq(env.MustRun("submit", "--help") + env.MustRun("replace", "--help")) {
		flag := strings.TrimRight(word, ",;")
		if strings.HasPrefix(flag, "--") && flag != "--help" && !strings.Contains(string(page), "`"+flag) {
			t.Errorf("%s is not documented", flag)
		}
	}
}
