package api_test

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/server/internal/apptest"
)

func gzipped(text string) string {
	var packed bytes.Buffer
	w, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	_, _ = io.WriteString(w, text) // a buffer cannot fail
	_ = w.Close()
	return packed.String()
}

// chunked hides the length, so that the client sends none.
func chunked(text string) io.Reader { return io.MultiReader(strings.NewReader(text)) }

func TestEveryFormOfABunchIsTaken(t *testing.T) {
	each(t, func(h *harness) {
		const one, two, bom = `{"job_id": 1, "command": "echo 1"}`, `{"job_id": 2, "command": "echo 2"}`, "\uFEFF"
		const list, lines = "[" + one + ", " + two + "]", one + "\n" + two + "\n"
		crlf := strings.NewReplacer("\n", "\r\n", ", ", ",\r\n").Replace
		for _, c := range []struct {
			client client
			body   any
		}{
			{h.client, list},
			{h.client, `{"jobs": ` + list + `}`},
			{h.client, lines},
			{h.client, one + two}, // curl -d drops line ends
			{h.client, "\n" + one + "\n\n" + two},
			{h.client, crlf(lines)},
			{h.client, bom + crlf(list)},
			{h.client, gzipped(list)},
			{h.client, gzipped(bom + crlf(lines))},
			{h.client, gzipped(one) + gzipped(two)},
			{h.client, chunked(lines)},
			{h.client, chunked(gzipped(list))},
			{h.with("Content-Encoding", "gzip"), gzipped(lines)},
			{h.with("Content-Encoding", "gzip"), list}, // a proxy has unpacked it
			{h.with("Content-Type", "application/x-www-form-urlencoded"), list},
			{h.with("Expect", "100-continue"), list},
		} {
			b := h.create(`{}`)
			c.client.post(b+"/jobs", c.body).has(`{"start_job_id": 1, "n_jobs": 2}`)
			h.post(b+"/commit", nil).fresh()
			h.wantNumbered(b, 2)
		}
		h.wantNumbered(h.create(gzipped(bom+crlf(`{"jobs": `+list+"}\n"))), 2)
		h.post("/projects", gzipped(bom+`{"name": "lab"}`)).has(`{"name": "lab"}`)
	})
}

func TestPointersFollowTheFormThatWasSent(t *testing.T) {
	h := onSQLite(t)
	b := h.create(`{}`)
	for body, pointer := range map[string]string{
		`{"name": "x"}`:                          "/command",
		`[{"command": "a"}, {}]`:                 "/1/command",
		`{"command": "a"}` + "\n{}":              "/1/command",
		`{"jobs": [{"command": "a"}, {}]}`:       "/jobs/1/command",
		`{"jobs": [{"command": "a"}], "a/b": 1}`: "/a~1b",
	} {
		h.post(b+"/jobs", body).refused(batch.CodeInvalid).at(pointer)
	}
}

func TestUnreadableRequestsNameTheirCause(t *testing.T) {
	each(t, func(h *harness) {
		b := h.create(`{}`)
		for _, path := range []string{"/batches", b + "/jobs"} {
			h.post(path, ``).refused(batch.CodeMalformedBody, "empty")
			h.post(path, `{"jobs": []}`).refused(batch.CodeInvalid, "empty").at("/jobs")
			for _, c := range []struct {
				body, cause  string
				line, column int
			}{
				{"{\"jobs\": [\n{\"command\": \"tr", "cut off", 2, 16},
				{"{\"jobs\": [\n{\"command\": \"a\", \"command\": \"b\"}]}", `"command" is given twice`, 2, 18},
				{"{\"jobs\": [\n{\"command\": \"é\xff\"}]}", "UTF-8", 2, 15},
				{"{\"jobs\": [\r\n\r\n{'command': 1}]}", "not valid JSON", 3, 2},
			} {
				h.post(path, c.body).refused(batch.CodeMalformedBody, c.cause).holds(`{"line": %d, "column": %d}`, c.line, c.column)
			}
			packed := gzipped(oneJobBatch)
			h.post(path, packed[:len(packed)-4]).refused(batch.CodeMalformedBody, "gzip")
			h.post(path, packed[:5]).refused(batch.CodeMalformedBody, "gzip")
			h.with("Content-Encoding", "br").post(path, oneJobBatch).refused(batch.CodeBadEncoding, `"br"`)
		}
		h.post("/batches", `[]`).refused(batch.CodeInvalid, "must be an object")
		h.post(b+"/jobs", `[]`).refused(batch.CodeInvalid, "empty")

		for _, id := range []string{"abc", "1" + strings.Repeat("0", 30), "0", "-1"} {
			for name := range operations() {
				if strings.Contains(name, "{id}") {
					method, path := sample(strings.Replace(name, "{id}", id, 1))
					h.do(method, path, nil).refused(batch.CodeInvalid, "batch id", id)
				}
			}
			h.get(b+"/jobs/"+id).refused(batch.CodeInvalid, "job id")
			h.post(b+"/updates/"+id+"/commit", nil).refused(batch.CodeInvalid, "update id")
		}
		h.get("/batches/9223372036854775807").refused(batch.CodeNotFound)
		h.get(b + "/jobs/9223372036854775807").refused(batch.CodeNotFound)
		h.wantRows("batches", 1)
		h.wantObjects(0)
	})
}

func TestStalledBodyIsA408(t *testing.T) {
	h := onSQLite(t)
	h.options.BodyTimeout = time.Second
	impatient := h.startServer()
	rest, stall := io.Pipe()
	context.AfterFunc(t.Context(), func() { _ = stall.Close() })
	h.via(impatient).post("/batches", io.MultiReader(strings.NewReader(`{"jobs": [`), rest)).refused(batch.CodeBodyTimeout, "10 bytes")
	h.wantRows("batches", 0)
}

// JSON Lines that end early can still be valid, so only the length shows the loss.
func TestBodyShorterThanItsLengthAddsNoJob(t *testing.T) {
	h := onSQLite(t)
	path := h.create(oneJobBatch) + "/jobs"
	conn, err := net.Dial("tcp", h.http.Listener.Addr().String())
	h.must(err)
	defer conn.Close()
	_, err = fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: sheaf\r\nAuthorization: Bearer %s\r\nContent-Length: 100\r\n\r\n{\"command\": \"a\"}\n", path, apptest.AdminToken)
	h.must(err)
	h.must(conn.(*net.TCPConn).CloseWrite())
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	h.must(err)
	defer response.Body.Close()
	r := &reply{t: t, status: response.StatusCode, header: response.Header}
	r.body, err = io.ReadAll(response.Body)
	h.must(err)
	h.must(theContract().check(httptest.NewRequest("POST", path, nil), nil, r.status, r.header, r.body))
	r.refused(batch.CodeMalformedBody, "cut off after 17 bytes")
	h.wantRows("jobs", 1)
}

func TestUnknownRoutesAndMethods(t *testing.T) {
	h := onSQLite(t)
	h.get("/batch").refused(batch.CodeNotFound, "/openapi.yaml")
	h.as("").get("/batch").refused(batch.CodeUnauthenticated)
	for _, path := range []string{"/batches/1", "/batches/1/"} {
		if allow := h.put(path).refused(batch.CodeMethodNotAllowed).header.Values("Allow"); strings.Join(allow, " ") != "GET PATCH DELETE" {
			t.Errorf("%s allows %q", path, allow)
		}
	}
	h.get("/batches/").has(`{"batches": []}`)
	if r := h.do("HEAD", "/batches", nil).is(200); len(r.body) > 0 {
		t.Errorf("HEAD has the body %s", r.body)
	}
}
