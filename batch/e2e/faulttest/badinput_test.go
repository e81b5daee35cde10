package faulttest

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/e2e/sheaftest"
)

func requireUnharmed(t *testing.T, c *sheaftest.Client) {
	t.Helper()
	if batches := sheaftest.Get[batch.BatchPage](c, "/batches").Batches; len(batches) != 0 {
		t.Errorf("a refused request left %+v", batches)
	}
	c.Must(http.StatusCreated, "POST", "/batches", `{"jobs": [{"command": "true"}]}`)
}

func TestSmallBodiesThatExpandAreRefusedCheaply(t *testing.T) {
	t.Parallel()
	job := func(fields string) string { return `{"jobs": [{"command": "true", ` + fields + `}]}` }
	// Members in a row make one stream, here of 4 GiB.
	bomb := bytes.Repeat(gzipped(t, bytes.Repeat([]byte(" "), 1<<20)), 4096)
	for _, test := range []struct {
		name, body string
		status     int
		mentions   string
	}{
		{"gzip bomb", string(bomb), 413, "33554432"},
		{"deep lists", job(`"env": ` + strings.Repeat("[", 100_000) + strings.Repeat("]", 100_000)), 400, "deep"},
		{"deep objects", job(`"other": ` + strings.Repeat(`{"a":`, 100_000) + "1" + strings.Repeat("}", 100_000)), 400, "deep"},
		{"two billion parents", job(`"parent_ids": ["1-2000000000"]`), 400, "/jobs/0/parent_ids"},
		{"two billion parents below the job", job(`"job_id": 2000000001, "parent_ids": ["1-2000000000"]`), 400, "/jobs/0/job_id"},
		{"array of a trillion", job(`"array": {"count": 1000000000000}`), 400, "100000000 job ids"},
	} {
		t.Run(test.name, func(t *testing.T) {
			server := sheaftest.NewEnv(t).Serve()
			c := server.Admin()
			if reply := c.Must(test.status, "POST", "/batches", test.body); !strings.Contains(string(reply.Body), test.mentions) {
				t.Errorf("got %v, want it to mention %s", reply, test.mentions)
			}
			requirePeakUnder(t, server, 160<<20)
			requireUnharmed(t, c)
		})
	}
}

// trickle sends a piece now and then, never pausing for a whole timeout, until the connection ends.
func trickle(conn io.Writer, piece string) {
	for {
		if _, err := io.WriteString(conn, piece); err != nil {
			return
		}
		time.Sleep(50 * time.Millisecond)
	}
}

func TestSlowClientsAreCutOff(t *testing.T) {
	t.Parallel()
	env := sheaftest.NewEnv(t)
	server := env.Serve("--config", env.Write("sheaf.yaml", "timeouts: {body: 2s}"))
	c := server.Admin()
	const headers = "POST /batches HTTP/1.1\r\nHost: sheaf\r\n"
	tests := []struct {
		name    string
		conn    *sheaftest.Conn
		trickle string
		status  int // 0 if there is no request to answer
	}{
		{"a body that never comes", c.BeginPost("/batches", "Content-Length: 31457280"), "", 408},
		{"a body that trickles", c.BeginPost("/batches", "Content-Length: 1000000"), " ", 408},
		{"chunks that never come", c.BeginPost("/batches", "Transfer-Encoding: chunked"), "", 408},
		{"chunks that trickle", c.BeginPost("/batches", "Transfer-Encoding: chunked"), "1\r\n \r\n", 408},
		{"a stranger's body that trickles", c.Dial(headers + "Content-Length: 1000000\r\n\r\n"), " ", 401},
		{"a body declared too large", c.BeginPost("/batches", "Content-Length: 1000000000000"), "", 413},
		{"headers too large", c.Dial(headers + "X: " + strings.Repeat("x", 80<<10)), "", 431},
		{"silence", c.Dial(""), "", 0},
		{"headers that stop", c.Dial(headers), "", 0},
		{"headers that trickle", c.Dial(headers), "X: y\r\n", 0},
	}
	for _, test := range tests {
		if test.trickle != "" {
			go trickle(test.conn, test.trickle)
		}
	}
	for _, test := range tests {
		if reply, err := test.conn.Reply(); reply.Status != test.status || errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("%s: got %v (error: %v), want the status %d", test.name, reply, err, test.status)
		}
		if _, err := io.Copy(io.Discard, test.conn); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("%s: the server kept the connection", test.name)
		}
	}
	requirePeakUnder(t, server, 128<<20)
	requireUnharmed(t, c)
}
