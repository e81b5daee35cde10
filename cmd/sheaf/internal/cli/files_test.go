package cli_test

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/sheaf/batch/e2e/sheaftest"
)

func TestAnInterruptedGetLeavesNoPartOfAFile(t *testing.T) {
	t.Parallel()
	env, server := submitter(t, "--executor", "none")
	env.Write("a", "new")
	env.MustRun("submit", env.Write("jobs.yaml", "command: a\ninput_files: [{from: a, to: a}, {from: jobs.yaml, to: b}]"))

	// Each file stops half-way.
	target, _ := url.Parse(server.URL())
	proxy := httputil.NewSingleHostReverseProxy(target)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/") {
			proxy.ServeHTTP(w, r)
			return
		}
		_, _ = w.Write([]byte("n"))
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}))
	t.Cleanup(front.Close)

	out := t.TempDir()
	if err := os.WriteFile(filepath.Join(out, "a"), []byte("old"), 0o644); err != nil {
		t.Fatal(err)
	}
	get := env.Spawn("sheaf", "files", "get", "1", "uploads", out, "--url", front.URL)
	sheaftest.Eventually(t, "both files are on their way at once", func() bool {
		entries, _ := os.ReadDir(out)
		return len(entries) == 3
	})
	get.Signal(os.Interrupt)
	if result := get.Wait(); result.Code != 130 {
		t.Errorf("got %+v", result)
	}
	entries, _ := os.ReadDir(out)
	content, _ := os.ReadFile(filepath.Join(out, "a"))
	if len(entries) != 1 || string(content) != "old" {
		t.Errorf("got %v, and a has %q", entries, content)
	}
}
