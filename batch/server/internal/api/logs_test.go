package api_test

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"example.com/sheaf/batch"
)

const (
	heldBatch = `{"jobs": [{"command": "hold"}]}`
	logPart   = 512 << 10
)

// noise is bytes in which a piece that is out of place shows.
func noise(n int) string {
	content := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content) // never fails
	return string(content)
}

// wantRange wants the bytes from up to, but not including, to.
func (c client) wantRange(path, content string, from, to int) {
	c.h.t.Helper()
	span := fmt.Sprintf("%d-%d", from, to-1)
	c.with("Range", "bytes="+span).get(path).gives(206, content[from:to]).with("Content-Range", fmt.Sprintf("bytes %s/%d", span, len(content)))
}

func TestLogIsLiveThroughAnotherServer(t *testing.T) {
	each(t, func(h *harness) {
		b, far := h.create(heldBatch), h.via(h.startServer())
		log := b + "/jobs/1/log"
		far.get(log).gives(200, "").with("Sheaf-Attempt", "0")
		early := far.open(log + "?follow=true")

		running := h.startDriver(1).await(b + "/jobs/1")
		running.write("one\n")
		early.expect("one\n")
		far.get(log).gives(200, "one\n").with("Sheaf-Attempt", "1").with("Content-Security-Policy", "sandbox")
		late := far.open(log + "?follow&offset=2").expect("e\n")

		const rest = "\xff\x00<html>\xc3"
		running.write(rest)
		running.exit(0)
		early.expect(rest).ends()
		late.expect(rest).ends()
		far.get(log).gives(200, "one\n"+rest)
		far.get(log+"?follow").gives(200, "one\n"+rest)
		far.get(log+"?follow&offset=99").gives(200, "")
		h.wantRows("log_tails", 1)
	})
}

func TestLogOfSeveralParts(t *testing.T) {
	each(t, func(h *harness) {
		b, content := h.create(heldBatch), noise(2*logPart+100)
		log, running := b+"/jobs/1/log", h.startDriver(1).await(b+"/jobs/1")
		s := h.open(log + "?follow")
		// The first piece is a tail that a part replaces, and the second ends in a tail after two parts.
		for _, piece := range []string{content[:10], content[10:]} {
			running.write(piece)
			s.expect(piece)
		}
		check := func() {
			h.get(log).gives(200, content)
			h.wantRange(log, content, logPart-1, logPart+1)
			h.wantRange(log, content, 2*logPart-5, len(content))
		}
		check()
		running.exit(0)
		s.ends()
		check()
		h.wantRows("log_tails", 0)
	})
}

func TestEachAttemptHasItsOwnLog(t *testing.T) {
	each(t, func(h *harness) {
		r, b := h.startDriver(1), h.create(`{"jobs": [{"command": "hold", "retry": {"attempts": 2}}]}`)
		job, log := b+"/jobs/1", b+"/jobs/1/log"
		first := r.await(job)
		first.write("first")
		first.exit(1)
		h.until(job, `{"state": "Ready"}`)
		h.get(log).gives(200, "first").with("Sheaf-Attempt", "1")
		h.get(log+"?attempt=2").refused(batch.CodeNotFound, "attempt 2")
		next := h.open(log + "?follow")

		h.Advance(backoff)
		second := r.await(job)
		h.get(log+"?attempt=1&follow").gives(200, "first")
		second.write("second")
		r.stop()
		next.expect("second").ends()
		h.get(job).has(`{"attempts": [{"outcome": "exited"}, {"outcome": "lost"}]}`)
		h.get(log).gives(200, "second").with("Sheaf-Attempt", "2")
		h.get(log+"?attempt=1").gives(200, "first")
	})
}

func TestCappedLogOnlyGrowsAndKeepsItsEnd(t *testing.T) {
	const (
		start   = 2800
		capped  = "\n[sheaf: the log is at its limit; its end is held back until the attempt ends]\n"
		leftOut = "[sheaf: 6200 bytes are left out here, to keep the log within 4K]\n"
	)
	h := onSQLite(t)
	h.Config.Limits.LogBytes = 4000
	h.restart()
	b, output := h.create(heldBatch), strings.Repeat("0123456789", 999)+"the end!!\n"
	log, running := b+"/jobs/1/log", h.startDriver(1).await(b+"/jobs/1")
	follower := h.open(log + "?follow")

	running.write(output[:5000])
	live := output[:start] + capped
	follower.expect(live)
	h.get(log).gives(200, live)
	resumed := h.open(fmt.Sprintf("%s?follow&offset=%d", log, len(live)))

	running.write(output[5000:])
	running.exit(0)
	rest := leftOut + output[9000:]
	follower.expect(rest).ends()
	resumed.expect(rest).ends()
	h.get(log).gives(200, live+rest)
	h.wantRange(log, live+rest, start-5, len(live)+100)
	h.with("Range", "bytes=-10").get(log).gives(206, "the end!!\n")
	h.wantRows("log_tails", 1)
}

func TestLogOutlastsAPassingFaultOfTheStore(t *testing.T) {
	h := onSQLite(t)
	b, content := h.create(heldBatch), noise(logPart+1)
	running := h.startDriver(1).await(b + "/jobs/1")
	h.store.failPut.Store(true)
	running.write(content)
	h.store.failPut.Store(true)
	running.exit(0)
	h.completed(b)
	h.store.failRead.Store(true)
	h.get(b + "/jobs/1/log").refused(batch.CodeUnavailable)
	h.get(b+"/jobs/1/log").gives(200, content)
}

func TestRanges(t *testing.T) {
	h := onSQLite(t)
	const content = "012345678\n"
	b := h.create(`{"jobs": [{"command": "echo 012345678"}]}`)
	h.startDriver(1)
	h.completed(b)
	h.do("PUT", b+"/files/a", content).is(200)
	for _, path := range []string{b + "/jobs/1/log", b + "/files/a"} {
		for asked, want := range map[string]string{"0-0": "0", "2-4": "234", "7-": "78\n", "7-99": "78\n", "-2": "8\n", "-99": content} {
			h.with("Range", "bytes="+asked).get(path).gives(206, want)
		}
		for _, ignored := range []string{"bytes=4-2", "bytes=-", "bytes=0-1,3-4", "lines=1-2", "bytes=" + strings.Repeat("9", 30) + "-"} {
			h.with("Range", ignored).get(path).gives(200, content)
		}
		for _, beyond := range []string{"10-", "11-12", "-0"} {
			h.with("Range", "bytes="+beyond).get(path).refused(batch.CodeBadRange).with("Content-Range", "bytes */10")
		}
		h.with("Range", "bytes=1-").with("If-Range", `"x"`).get(path).gives(200, content)
		h.do("HEAD", path, nil).gives(200, "").with("Content-Length", "10")
	}
	for _, query := range []string{"offset=1", "follow&offset=-1", "attempt=0", "follow=maybe"} {
		h.get(b + "/jobs/1/log?" + query).refused(batch.CodeInvalid)
	}
}

func TestFollowEndsCleanlyOnlyIfTheLogIsWhole(t *testing.T) {
	h := onSQLite(t)
	stopping, stop := context.WithCancel(t.Context())
	h.options.Stopping = stopping
	h.restart()
	b := h.create(object{"jobs": numbered(1, 2)})
	cancelled, waiting := h.open(b+"/jobs/1/log?follow"), h.open(b+"/jobs/2/log?follow")
	h.post(b+"/jobs/1/cancel", nil).is(200)
	cancelled.ends()
	stop()
	if _, err := io.ReadAll(waiting); err == nil {
		t.Error("a log that shutdown cut short looks whole")
	}
}
