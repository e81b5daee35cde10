//go:build linux

package kubetest

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/e2e/sheaftest"
)

// nodeLog is the start of what the node now serves of a pod's job.
func (s *site) nodeLog(pod string) string {
	s.t.Helper()
	body := s.open(http.MethodGet, "/pods/"+pod+"/log?container=job&limitBytes=100", nil)
	defer body.Close()
	start, err := io.ReadAll(body)
	sheaftest.Must(s.t, err)
	return string(start)
}

func TestCappedLogKeepsItsStartAndTheBurstAtItsEnd(t *testing.T) {
	s := newSite(t, settings{more: "limits: {log_bytes: 64Ki}"})
	id := s.submit(keepingScratch(object{"command": "echo START; seq 1000000000 1000020000; echo FATAL >&2; exit 1"}))
	s.finish(id, batch.StateFailure)
	log := s.Log(id, 1)
	if !strings.HasPrefix(log, "START\n") || !strings.HasSuffix(log, "\nFATAL\n") || len(log) > 65<<10 {
		t.Errorf("the log has %d bytes, and ends with %q", len(log), log[max(0, len(log)-200):])
	}
}

func TestLinesThatTheNodeRotatedAwayAreCounted(t *testing.T) {
	s := newSite(t, settings{})
	// The zeros pass the 10Mi at which the node starts a new file. It looks every 10 seconds.
	id := s.submit(keepingScratch(object{"command": "echo started; head -c 11000000 /dev/zero; " + atGate + "; echo ended"}))
	s.awaitLog(id, 1, "started")
	pod := s.pod(id, 1).Name
	eventually(t, "the node to rotate the log", func() bool { return !strings.HasPrefix(s.nodeLog(pod), "started") })

	// The next leader reads the log again, and the node no longer has its start.
	s.server.Kill()
	s.gateServer.openGate()
	s.restart()
	s.finish(id, batch.StateSuccess)
	log := s.Log(id, 1)
	if want := "ended\nsheaf: 1 of the 2 lines that the job printed are missing"; !strings.Contains(log, want) {
		t.Errorf("the log has %d bytes, and ends with %q", len(log), log[max(0, len(log)-300):])
	}
}
