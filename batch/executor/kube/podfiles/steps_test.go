package podfiles

import (
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"example.com/sheaf/batch/executor/kube/termination"
	"example.com/sheaf/batch/executor/transfer"
)

var (
	oneInput  = transfer.Plan{Inputs: []transfer.Copy{{From: "batch://a", To: "a"}}}.Args()
	oneOutput = transfer.Plan{Outputs: []transfer.Copy{{From: "a", To: "batch://b"}}}.Args()
)

// podBehindFaults returns a pod whose server, over TLS, first sends a proxy's 502, then cuts a
// reply short, then refuses the token as an older server does, and then serves.
// batch/e2e/kubetest has the real routes.
func podBehindFaults(t *testing.T, serve http.HandlerFunc) Pod {
	var requests atomic.Int32
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch requests.Add(1) {
		case 1:
			http.Error(w, "no upstream", http.StatusBadGateway)
		case 2:
			if r.Method == http.MethodGet {
				_, _ = io.WriteString(w, "the start of a longer text")
				w.(http.Flusher).Flush()
			}
			panic(http.ErrAbortHandler)
		case 3:
			http.Error(w, `{"code": "unauthenticated"}`, http.StatusUnauthorized)
		default:
			w.Header().Set(StagingHeader, "true")
			serve(w, r)
		}
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return Pod{Access: Access{ServerURL: server.URL + "/", ServerCA: string(certificate), Token: "t"}, Scratch: t.TempDir(),
		Signal: filepath.Join(t.TempDir(), "signal"), Snapshot: filepath.Join(t.TempDir(), "snapshot"), Report: filepath.Join(t.TempDir(), "report")}
}

func TestInputsSurviveFaultsOfTheServer(t *testing.T) {
	pod := podBehindFaults(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == StatRoute {
			_, _ = io.WriteString(w, `{"path": "a"}`)
			return
		}
		_, _ = io.WriteString(w, "whole")
	})
	err := pod.Inputs(t.Context(), oneInput)
	if got, _ := os.ReadFile(filepath.Join(pod.Scratch, "a")); err != nil || string(got) != "whole" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestOutputsSurviveFaultsOfTheServer(t *testing.T) {
	var stored atomic.Value
	pod := podBehindFaults(t, func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		stored.Store(r.URL.Query().Get("path") + ": " + string(body))
	})
	for path, text := range map[string]string{filepath.Join(pod.Scratch, "a"): "whole", pod.Signal: SignalCopy, pod.Snapshot: "null"} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if err := pod.Outputs(t.Context(), oneOutput); err != nil || stored.Load() != "b: whole" {
		t.Errorf("got %q, %v", stored.Load(), err)
	}
}

func TestALongReportStillSaysWhatMatters(t *testing.T) {
	long := strings.Repeat("<", 5000)
	message := Report{Copied: true, Notes: []string{"first " + long, long, long}, Failure: "why " + long}.encode()
	got, ok := ParseReport(string(message))
	if len(message) > termination.MaxBytes || !ok || !got.Copied || !strings.HasPrefix(got.Failure, "why <") || !strings.HasPrefix(got.Notes[0], "first <") {
		t.Errorf("%d bytes read back as %+v", len(message), got)
	}
}

func TestWrongServerIsNamedAndNotWaitedFor(t *testing.T) {
	pod := podBehindFaults(t, http.NotFound)
	if err := pod.Inputs(t.Context(), oneInput); err == nil || !strings.Contains(err.Error(), "kubernetes.server_url answered 404") {
		t.Errorf("got %v", err)
	}
	pod.ServerCA = ""
	if err := pod.Inputs(t.Context(), oneInput); err == nil || !strings.Contains(err.Error(), "kubernetes.server_ca") {
		t.Errorf("got %v", err)
	}
}
