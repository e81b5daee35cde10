package api_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"mime"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/server/internal/apptest"
)

const filePart = 4 << 20

func (c client) upload(path string, content any) *reply { return c.do("PUT", path, content) }

func (h *harness) sweepAfterTheBackupWindow() {
	h.t.Helper()
	h.Housekeep()
	h.Advance(h.Config.BackupWindow + day)
	h.Housekeep()
}

func TestFilesAreUploadedReplacedAndDownloaded(t *testing.T) {
	each(t, func(h *harness) {
		b, far := h.create(`{}`), h.via(h.startServer())
		file := b + "/files/bin/run.sh"
		h.get(file).refused(batch.CodeNotFound, "bin/run.sh")
		h.upload(file+"?executable", "<html>").has(`{"path": "bin/run.sh", "size": 6, "executable": true, "written_at": "2030-01-01T00:00:00Z"}`)
		far.get(file).gives(200, "<html>").with("Content-Type", "application/octet-stream").
			with("Content-Disposition", "attachment; filename=run.sh").with("Content-Security-Policy", "sandbox")
		for _, content := range []string{gzipped("stays zipped"), `{"json": true}`, ""} {
			h.upload(file, content).has(`{"size": %d, "executable": false}`, len(content))
			far.get(file).gives(200, content)
		}
		far.get(b + "/files").has(`{"files": [{"path": "bin/run.sh", "size": 0}], "next": null}`)
		h.with("Content-Encoding", "gzip").upload(file, gzipped("x")).refused(batch.CodeBadEncoding)
		h.get(h.create(`{}`) + "/files/bin/run.sh").refused(batch.CodeNotFound)
	})
}

func TestFileOfSeveralParts(t *testing.T) {
	heavy(t, func(h *harness) {
		b, content := h.create(`{}`), noise(2*filePart+1)
		file := b + "/files/large"
		h.upload(file, chunked(content)).has(`{"size": %d}`, len(content))
		h.get(file).gives(200, content)
		h.wantRange(file, content, filePart-1, filePart+1)
		h.wantRange(file, content, 2*filePart, len(content))
		h.upload(file, content[:filePart]).is(200)
		h.get(file).gives(200, content[:filePart])
		h.get(b+"/files").has(`{"files": [{"size": %d}]}`, filePart)
		h.wantRows("file_parts", 1)
	})
}

func TestFoldersAreListedInPages(t *testing.T) {
	each(t, func(h *harness) {
		b := h.create(`{}`)
		h.get(b + "/files/").has(`{"files": []}`)
		for _, name := range []string{"a0", "a/z", "a/b/c", "a.txt", "a/B", "A/x", "a_/x"} {
			h.upload(b+"/files/"+name, name).is(200)
		}
		for path, want := range map[string]string{
			"/files?limit=3": `[["A/x","a.txt","a/B"],["a/b/c","a/z","a0"],["a_/x"]]`, "/files/a?limit=2": `[["a/B","a/b/c"],["a/z"]]`,
			"/files/a/?limit=3": `[["a/B","a/b/c","a/z"]]`, "/files/a_?limit=9": `[["a_/x"]]`,
		} {
			if got := h.pages(b+path, "files", "path"); got != want {
				h.t.Errorf("%s lists %s, want %s", path, got, want)
			}
		}
		h.get(b + "/files/a0/").refused(batch.CodeNotFound)
		h.get(b+"/files?cursor=!").refused(batch.CodeInvalid, "cursor")

		// As in a bucket, a file and a folder may share a name, and a slash tells them apart.
		h.upload(b+"/files/a", "file").is(200)
		h.get(b+"/files/a").gives(200, "file")
		h.get(b+"/files/a/").lists("files", "path", `["a/B", "a/b/c", "a/z"]`)
	})
}

func TestOddFileNamesAreKeptExactly(t *testing.T) {
	each(t, func(h *harness) {
		b := h.create(`{}`)
		names := []string{"a", "a ", "A", "é", "e\u0301", "😀", "100%", "%2e%2e", "a+b?c#d", `"q";\`, "...", "..a", "files", "\t", strings.Repeat("é", 512)}
		for _, name := range names {
			h.upload(b+"/files/"+url.PathEscape(name), name).has(`{"path": %s}`, toJSON(name))
		}
		for _, name := range names {
			r := h.get(b+"/files/"+url.PathEscape(name)).gives(200, name)
			if _, got, err := mime.ParseMediaType(r.header.Get("Content-Disposition")); err != nil || got["filename"] != name {
				h.t.Errorf("%q is offered as %q: %v", name, got, err)
			}
		}
		h.get(b+"/files").lists("files", "path", toJSON(slices.Sorted(slices.Values(names))))
		h.upload(b+"/files/files%2Ffiles", "x").has(`{"path": "files/files"}`)
	})
}

func TestPathsCannotLeaveTheFolder(t *testing.T) {
	h := onSQLite(t)
	b := h.create(`{}`)
	for _, path := range []string{
		"..", "../x", "a/../b", "a/..", "%2e%2e/x", "..%2Fx", "%2E%2E%2f%2E%2E%2fx", "./a", "a/./b", "a//b", "/a", "%2Fa", "a%2F",
		"a%00b", "a%0Ab", "a%0D", "%FF", "%C0%AE%C0%AE/x", strings.Repeat("x", 1025),
	} {
		h.upload(b+"/files/"+path, "x").refused(batch.CodeInvalid, "path")
		h.get(b+"/files/"+path).refused(batch.CodeInvalid, "path")
	}
	h.upload(b+"/files/a/", "x").refused(batch.CodeInvalid, "slash")
	h.upload(b+"/files/.", "x").refused(batch.CodeInvalid, "path")
	h.upload(b+"/files/", "x").refused(batch.CodeMethodNotAllowed)
	h.wantObjects(0)
}

func TestFailedUploadLeavesTheOldFileAndNothingElse(t *testing.T) {
	each(t, func(h *harness) {
		const limit = filePart + 10
		h.Config.Limits.FileBytes = limit
		h.restart()
		file, tooLong := h.create(`{}`)+"/files/a", strings.Repeat("x", limit+1)
		h.upload(file, "old").is(200)

		conn, err := net.Dial("tcp", h.http.Listener.Addr().String())
		h.must(err)
		defer conn.Close()
		_, err = fmt.Fprintf(conn, "PUT %s HTTP/1.1\r\nHost: sheaf\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n%s", file, apptest.AdminToken, limit, tooLong[:limit-1])
		h.must(errors.Join(err, conn.(*net.TCPConn).CloseWrite()))
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		h.must(err)
		defer response.Body.Close()
		if body, _ := io.ReadAll(response.Body); response.StatusCode != 400 || !strings.Contains(string(body), "cut off") {
			h.t.Errorf("the cut-off upload got %s: %s", response.Status, body)
		}

		h.upload(file, tooLong).refused(batch.CodeTooLarge, fmt.Sprint(limit))
		h.upload(file, chunked(tooLong)).refused(batch.CodeTooLarge, fmt.Sprint(limit))
		h.store.failPut.Store(true)
		h.upload(file, "new").refused(batch.CodeUnavailable)
		h.get(file).gives(200, "old")
		h.wantObjects(1)
		h.upload(file, tooLong[:limit]).has(`{"size": %d}`, limit)
	})
}

func TestSmallUploadsDoNotCrowdEachOtherOut(t *testing.T) {
	h := onSQLite(t)
	h.Config.InFlightBytes, h.Config.AdmissionWait = 1<<20, 0
	h.restart()
	b := h.create(`{}`)
	var during *reply
	h.store.afterPut.Store(new(func() { during = h.upload(b+"/files/b", "b") }))
	h.upload(b+"/files/a", "a").is(200)
	during.is(200)
}

func TestDamagedFileIsNeverServedAsWhole(t *testing.T) {
	h := onSQLite(t)
	ctx, b := t.Context(), h.create(`{}`)
	file := b + "/files/a"
	h.upload(file, strings.Repeat("x", filePart)+"end").is(200)
	keys := h.objects()
	last := keys[slices.IndexFunc(keys, func(key string) bool {
		content, err := h.store.ReadRange(ctx, key, 0, 3)
		return err == nil && string(content) == "end"
	})]
	for _, content := range []string{"enD", "en", "end!", ""} {
		if h.must(h.store.Delete(ctx, last)); content != "" {
			h.must(h.store.Put(ctx, last, []byte(content)))
		}
		h.with("Range", "bytes=-2").get(file).refused(batch.CodeDamaged, "sheaf admin check")
	}
	if _, err := io.Copy(io.Discard, h.open(file)); err == nil {
		t.Error("a download that met the damage looks whole")
	}
	if problems := h.Problems(); len(problems) != 1 || !strings.Contains(problems[0], last) {
		t.Errorf("the check found %q", problems)
	}
	h.upload(file, "mended").is(200)
}

func TestJobsShareTheFolderAndItGoesWithItsBatch(t *testing.T) {
	each(t, func(h *harness) {
		ctx, b := h.t.Context(), h.create(heldBatch)
		h.upload(b+"/files/in", "draft").is(200)
		h.upload(b+"/files/in?executable", "input").is(200)
		r := h.startDriver(1)
		running := r.await(b + "/jobs/1")
		file, err := running.Files.Stat(ctx, "in")
		h.must(err)
		in, err := running.Files.Open(ctx, "in")
		h.must(err)
		modified := time.Date(2020, 1, 2, 3, 4, 5, 0, time.UTC)
		h.must(running.Files.Put(ctx, executor.File{Path: "out/copy", Executable: file.Executable, Modified: modified}, in))
		h.must(running.Files.Put(ctx, executor.File{Path: "out/empty", IsFolder: true}, nil))
		h.must(running.Files.Put(ctx, executor.File{Path: "out/link", Link: "/nowhere"}, nil))
		if _, err := running.Files.Open(ctx, "out/copy"); !errors.Is(err, executor.ErrNoFile) {
			h.t.Errorf("opening an output before the attempt's end gave %v", err)
		}
		h.get(b + "/files/out").refused(batch.CodeNotFound)
		running.write("log")
		running.exit(0)
		h.completed(b)

		h.wantObjects(4)
		h.sweepAfterTheBackupWindow()
		h.wantObjects(3) // the draft has gone
		h.get(b+"/files/out/copy").gives(200, "input")
		h.get(b + "/files/out").has(`{"files": [{"path": "out/copy", "size": 5, "executable": true, "modified_at": "2020-01-02T03:04:05Z"}],
			"folders": ["out/empty"], "links": [{"path": "out/link", "target": "/nowhere"}]}`)
		h.get(b + "/files/out/empty").has(`{"files": []}`)
		if err := running.Files.Put(ctx, executor.File{Path: "late", IsFolder: true}, nil); batch.CodeOf(err) != batch.CodeWrongState {
			h.t.Errorf("writing after the attempt's end gave %v", err)
		}
		h.get(b+"/jobs/1/log").gives(200, "log")

		h.delete(b).is(204)
		h.get(b + "/files/in").refused(batch.CodeNotFound)
		h.upload(b+"/files/in", "late").refused(batch.CodeNotFound)
		h.sweepAfterTheBackupWindow()
		h.wantObjects(0)
		for _, table := range []string{"file_parts", "staged_parts", "log_tails", "attempts", "events", "trail"} {
			h.wantRows(table, 0)
		}
	})
}
