package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"time"

	"example.com/sheaf/batch"
)

const (
	pageAgain       = "the batch page"
	pageAfterCommit = "the batch page just after a commit"
	pageRunning     = 4
)

// measurePage times the dashboard's page of a batch that is under way, with everything that it refers
// to and an empty browser cache. The server keeps a batch's folded graph until its next commit, so
// the page is timed both with and without that.
func measurePage(ctx context.Context, b *bench) error {
	database, err := b.mysql.NewDatabase()
	if err != nil {
		return err
	}
	s, err := b.serveWith(ctx, "local", database)
	if err != nil {
		return err
	}
	browser, err := s.signIn()
	if err != nil {
		return err
	}

	sizes := b.newSizeComparison("jobs", millionJobs)
	sides := []struct {
		jobs  int
		times timings
		path  string
	}{{jobs: sizes.small, times: sizes.atSmall}, {jobs: sizes.large, times: sizes.atLarge}}
	for i := range sides {
		sides[i].path, err = s.startPipeline(ctx, sides[i].jobs, sizes.small/2)
		if err != nil {
			return err
		}
	}
	if err := b.pause(ctx); err != nil {
		return err
	}
	for range b.repeats {
		for _, side := range sides {
			late := object{"name": "late", "command": "true", "parent_ids": []int{side.jobs}}
			if err := s.post(ctx, side.path+"/jobs", encode(late)); err != nil {
				return err
			}
			for _, name := range []string{pageAfterCommit, pageAgain} {
				load := func() error { return loadPage(browser, s.url, "/ui"+side.path, pageParts...) }
				if err := side.times.time(name, load); err != nil {
					return err
				}
			}
		}
	}
	for _, r := range sizes.rows(pageAgain, pageAfterCommit) {
		b.report(r.atMost(2))
	}
	return nil
}

// signIn returns a client with a session of the dashboard.
func (c client) signIn() (*http.Client, error) {
	jar, _ := cookiejar.New(nil)
	browser := &http.Client{Timeout: timeout, Jar: jar}
	signedIn, err := browser.PostForm(c.url+"/ui/signin", url.Values{"token": {c.token}})
	if err != nil {
		return nil, err
	}
	return browser, signedIn.Body.Close()
}

// startPipeline submits n jobs, and waits until the quick ones have ended, a tenth of them badly, and
// the next few run. The rest are half Ready and half Pending, so the page has every kind of work to do.
func (c client) startPipeline(ctx context.Context, n, quick int) (string, error) {
	step := func(name, command string, count int) object {
		resources := object{"cpu": "100m", "memory": "64Mi"}
		return object{"name": name, "command": command, "array": object{"count": count}, "resources": resources}
	}
	wide := (n - quick - 1) / 2
	check := step("check", "exit $((SHEAF_ARRAY_INDEX % 10 == 0))", quick)
	align := step("align", "sleep 3600", wide)
	call := step("call", "true", wide)
	call["after_each"] = []string{"align"}
	merge := step("merge", "true", n-quick-2*wide)
	merge["after"] = []string{"call"}
	created, err := c.create(ctx, encode(object{"max_running": pageRunning, "jobs": []object{check, align, call, merge}}))
	if err != nil {
		return "", err
	}
	return created.batchPath(), c.awaitCounts(ctx, created.batchPath(), 50*time.Millisecond, func(c batch.Counts) bool {
		return c.Success+c.Failed == int64(quick) && c.Running == pageRunning
	})
}

// references finds a page's static files, and what a script imports.
var references = regexp.MustCompile(`"(/ui/static/[^"]+)"|from "(\./[^"]+)"`)

// pageParts are texts that only a whole page has.
var pageParts = []string{
	`id="failures"`, `id="chart"`, `id="jobs"`,
	"<title>check: ", "<title>align: ", "<title>call: ", "<title>merge: ", "<title>late: ",
}

// loadPage fetches a batch's page and what it needs, and checks that the page has each of the parts.
func loadPage(browser *http.Client, origin, path string, parts ...string) error {
	fetched := map[string]bool{}
	for next := []string{origin + path}; len(next) > 0; next = next[1:] {
		reply, err := browser.Get(next[0])
		if err != nil {
			return err
		}
		body, err := io.ReadAll(reply.Body)
		_ = reply.Body.Close()
		if err != nil {
			return err
		}
		if reply.StatusCode != http.StatusOK {
			return fmt.Errorf("GET %s: %s", next[0], reply.Status)
		}
		for _, part := range parts {
			if len(fetched) == 0 && !bytes.Contains(body, []byte(part)) {
				return fmt.Errorf("%s lacks %s", path, part)
			}
		}
		for _, match := range references.FindAllSubmatch(body, -1) {
			reference := &url.URL{Path: string(match[1]) + string(match[2])}
			target := reply.Request.URL.ResolveReference(reference).String()
			if !fetched[target] {
				fetched[target] = true
				next = append(next, target)
			}
		}
	}
	return nil
}
