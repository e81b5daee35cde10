//go:build unix

package dashboard_test

import (
	"fmt"
	"html"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/e2e/sheaftest"
	"example.com/sheaf/db/dbtest"
)

// visitor sends what a browser that is signed in would.
type visitor struct {
	t      *testing.T
	client *sheaftest.Client
	cookie string
}

func (s *site) visit(token string) *visitor {
	s.t.Helper()
	v := &visitor{t: s.t, client: s.server.Client("")}
	v.cookie, _, _ = strings.Cut(v.post(200, "/ui/signin", "token="+url.QueryEscape(token)).Header.Get("Set-Cookie"), ";")
	return v
}

func (v *visitor) get(status int, path string, header ...string) sheaftest.Reply {
	v.t.Helper()
	return v.client.Must(status, "GET", path, "", append(header, "Cookie", v.cookie)...)
}

func (v *visitor) post(status int, path, body string, header ...string) sheaftest.Reply {
	v.t.Helper()
	return v.client.Must(status, "POST", path, body, append(header, "Cookie", v.cookie, "Sheaf-Script", "1")...)
}

var tags = regexp.MustCompile(`<[^>]*>`)

// want requires texts of a reply, read without its markup.
func (v *visitor) want(reply sheaftest.Reply, texts ...string) string {
	v.t.Helper()
	page := strings.Join(strings.Fields(html.UnescapeString(tags.ReplaceAllString(string(reply.Body), " "))), " ")
	for _, text := range texts {
		if !strings.Contains(page, text) {
			v.t.Errorf("%q is not in: %.3000s", text, page)
		}
	}
	return page
}

func (v *visitor) see(path string, texts ...string) string {
	v.t.Helper()
	return v.want(v.get(200, path), texts...)
}

func TestASessionIsGuardedAndEndsWithItsToken(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	ana := s.admin.NewUser("ana")
	stranger := &visitor{t: t, client: s.server.Client("")}
	form := "token=" + url.QueryEscape(" "+ana.Token+"\r\n")
	cookie := stranger.post(200, "/ui/signin", form).Header.Get("Set-Cookie")
	if !strings.Contains(cookie, "; HttpOnly; SameSite=Lax") || strings.Contains(cookie, ana.Token) {
		t.Errorf("the cookie is %s", cookie)
	}
	if cookie := stranger.post(200, "/ui/signin", form, "Origin", "https://sheaf.test", "Sec-Fetch-Site", "same-origin").Header.Get("Set-Cookie"); !strings.Contains(cookie, "Secure") {
		t.Errorf("behind TLS the cookie is %s", cookie)
	}
	for next, want := range map[string]string{"/ui/batches/1?q=a": "/ui/batches/1?q=a", "//other.test/ui/": "/ui/", "https://other.test/ui/": "/ui/", "/ui/../metrics": "/ui/",
		"/ui/%2e%2e/metrics": "/ui/", `/ui/..\metrics`: "/ui/", "/ui/.\t./metrics": "/ui/", "/ui/..#a": "/ui/"} {
		if got := stranger.post(200, "/ui/signin", form+"&next="+url.QueryEscape(next)).Header.Get("Sheaf-Location"); got != want {
			t.Errorf("next=%s leads to %s", next, got)
		}
	}

	v := s.visit(ana.Token)
	if policy := v.get(200, "/ui/").Header.Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
		t.Errorf("the policy is %s", policy)
	}
	id := ana.Submit(`{}`)
	v.post(403, "/ui/batches/1/delete", "", "Sec-Fetch-Site", "same-site")
	v.post(403, "/ui/batches/1/delete", "", "Origin", "http://other.test")
	stranger.post(401, "/ui/batches/1/delete", "")
	v.get(401, "/batches/1") // the API takes no cookie
	sheaftest.Get[batch.Batch](ana, "/batches/%d", id)

	for name, end := range map[string]func(*visitor){
		"signed-out": func(v *visitor) { v.post(200, "/ui/signout", "") },
		"disabled":   func(*visitor) { s.admin.Must(200, "PATCH", "/users/disabled", `{"disabled": true}`) },
		"revoked": func(v *visitor) {
			tokens := sheaftest.Get[struct{ Tokens []batch.Token }](s.admin, "/users/revoked/tokens").Tokens
			v.post(200, fmt.Sprintf("/ui/users/revoked/tokens/%d/revoke", tokens[0].ID), "")
		},
	} {
		v := s.visit(s.admin.NewUser(name).Token)
		v.see("/ui/", "Batches")
		end(v)
		v.see("/ui/", "Sign in")
	}
}

func TestABatchAndItsJobs(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, database string) {
		s := newSite(t, "--db", database)
		s.admin.Finish(s.admin.Submit(`{"name": "survey", "jobs": [
			{"name": "page", "command": "echo '<h1>mine</h1>' | tee a", "output_files": [{"from": "a", "to": "batch://out/a&b #1.html"}]},
			{"name": "fail", "after": ["page"], "array": {"count": 3}, "command": "exit $((SHEAF_ARRAY_INDEX / 2 + 7))"},
			{"name": "slow", "command": "sleep 600", "timeout": 1},
			{"name": "never", "after": ["fail"], "array": {"count": 30}, "attributes": {"kind": "late"}, "command": "true"}]}`), batch.StateFailure)
		v := s.visit(s.admin.Token)
		v.see("/ui/batches/1", "Exit code 7 · 2 jobs fail #2 fail #3", "Exit code 8 · 1 job fail #4", "Timed out · 1 job slow #5",
			"never: 30 jobs Cancelled: 30", "Over time", "25 never Cancelled kind= late Next page", "out/a&b #1.html 14 B")
		v.see("/ui/batches/1?cursor=25&q=kind%3Dlate", "Attributes 26 never", "35 never Cancelled kind= late First page")
		v.see("/ui/batches/1?state=error", "Exit 5 slow Error Files")
		v.see("/ui/batches/1?q=absent", "No job matches")
		v.want(v.get(400, "/ui/batches/1?state=done"), "State: must be one of")
		v.see("/ui/batches/1/jobs/2", "Parents · 1 1 page Success", "Children · the first 20 of 30", "Cores default 1", "Exited with 7")
		v.see("/ui/batches/1/trail", "Create · jobs 1-35")

		link := regexp.MustCompile(`/ui/batches/1/file\?[^"]*`).Find(v.get(200, "/ui/batches/1").Body)
		for _, path := range []string{html.UnescapeString(string(link)), "/ui/batches/1/jobs/1/log"} {
			got := v.get(200, path)
			if h := got.Header; string(got.Body) != "<h1>mine</h1>\n" || !strings.HasPrefix(h.Get("Content-Disposition"), "attachment;") ||
				h.Get("Content-Type") != "application/octet-stream" || h.Get("Content-Security-Policy") != "sandbox" {
				t.Errorf("%s gave %v with %v", path, got, h)
			}
		}

		// The folded graph is cached, and must follow a replace and a commit.
		v.post(200, "/ui/batches/1/jobs/5/edit", `{"name": "renamed", "command": "true"}`)
		v.see("/ui/batches/1", "renamed: 1 job")
		v.want(v.post(412, "/ui/batches/1/jobs/5/edit?version=1", `{"command": "false"}`), "version")
		s.admin.Must(200, "POST", "/batches/1/jobs", `{"name": "added rate=0.1", "command": "true"}`)
		v.see("/ui/batches/1", "added rate=0.1: 1 job")
		v.see("/ui/batches/1?q=rate%3D0.1", "Exit 36 added rate=0.1")

		outsider := s.visit(s.outsider().Token)
		for _, path := range []string{"", "/trail", "/file?path=a", "/jobs/1", "/jobs/1/log", "/jobs/1/edit"} {
			outsider.want(outsider.get(404, "/ui/batches/1"+path), "There is no batch 1")
		}
		for _, path := range []string{"/ui/", "/ui/?user=admin", "/ui/?q=survey", "/ui/projects", "/ui/capacity"} {
			if page := outsider.see(path); strings.Contains(page, "survey") || strings.Contains(page, "default") {
				t.Errorf("%s tells of another project: %s", path, page)
			}
		}
		outsider.get(404, "/ui/projects/default")
		for _, path := range []string{"/cancel", "/rerun", "/priority", "/archive", "/delete", "/jobs/1/cancel", "/jobs/1/priority", "/jobs/1/edit", "/jobs/1/rollout/pause"} {
			outsider.post(404, "/ui/batches/1"+path, "priority=1")
		}

		s.admin.Finish(1, batch.StateFailure)
		v.post(200, "/ui/batches/1/archive", "")
		v.see("/ui/", "No batches yet")
		v.see("/ui/?archived=true&state=failure&user=admin&project=default", "survey #1", "3 failed")
	})
}

func TestALargeBatchSaysWhatIsSampled(t *testing.T) {
	t.Parallel()
	s := newSite(t, "--executor", "none")
	v := s.visit(s.admin.Token)
	const text = "jobs:\n- {name: align, command: a, array: {count: %d}}\n- {name: merge, command: b, after: [align]}"
	v.want(v.post(200, "/ui/submit?check=true", fmt.Sprintf(text, 6000)), "6,001 Jobs", "align: 6,000 jobs", "Drawn from a sample")
	v.post(200, "/ui/submit", fmt.Sprintf(text, 6000))
	v.post(200, "/ui/submit", fmt.Sprintf(text, 60))
	v.see("/ui/batches/1", "align: 6,000 jobs Ready: 6,000", "merge: 1 job Pending: 1", "Drawn from a sample")
	if strings.Contains(v.see("/ui/batches/2", "align: 60 jobs"), "sample") {
		t.Error("a small batch is said to be sampled")
	}
	v.see("/ui/batches/1/jobs/6001", "Parents · the first 20 of 6,000")
	v.post(200, "/ui/batches/2/jobs/1/priority", "priority=9")
	v.see("/ui/batches/2/jobs/1", "No server is running jobs", "Priority 0 9")
	v.see("/ui/capacity", "There is no plan yet", "standard A worker has 16 cores")
}

func TestExamplesRunAndTheSameTextIsOneBatch(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	v := s.visit(s.admin.Token)
	files, _ := filepath.Glob("examples/*")
	for i, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for range 2 {
			if got := v.post(200, "/ui/submit?key=page", string(text)); got.Header.Get("Sheaf-Location") != fmt.Sprint("/ui/batches/", i+1) {
				t.Fatalf("%s led to %q: %v", file, got.Header.Get("Sheaf-Location"), got)
			}
		}
		s.admin.Finish(int64(i+1), batch.StateSuccess)
	}
	v.see("/ui/", "count-digits")
	for _, text := range []string{"", "name: nothing", "jobs: []", "jobs:\n\t- command: ls"} {
		v.want(v.post(200, "/ui/submit", text), "1 error to mend")
	}
	sheaftest.Eventually(t, "a plan", func() bool { return strings.Contains(v.see("/ui/capacity"), "Workers planned") })
}

func TestARetentionThatDeletesBatchesMustBeConfirmed(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	v := s.visit(s.admin.Token)
	s.admin.Must(201, "POST", "/batches", `{}`)
	s.admin.Must(200, "POST", "/batches/1/commit", `{"n_jobs": 0}`)
	sheaftest.Eventually(t, "the batch to be a millisecond old", func() bool {
		return time.Since(*sheaftest.Get[batch.Batch](s.admin, "/batches/1").EndedAt) > 5*time.Millisecond
	})
	v.want(v.post(400, "/ui/projects/default", "retention=1ms"), "about to delete 1 of")
	v.see("/ui/projects/default", "for ever")
	v.post(200, "/ui/projects/default", "retention=1ms&delete_old=true")
	v.see("/ui/projects/default", "1ms")
}

func TestAdministration(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	v := s.visit(s.admin.Token)
	v.post(200, "/ui/projects", "name=genomics&spending_limit=1500&retention=30d")
	v.want(v.post(400, "/ui/users", "name=a+b"), "Name:")
	v.want(v.post(400, "/ui/projects/genomics", "spending_limit=NaN"), "must be a number")
	v.post(200, "/ui/users", "name=ana%2Bx@lab&projects=default")
	v.post(200, "/ui/projects/genomics/members", "user=ana%2Bx@lab")
	v.post(200, "/ui/projects/genomics/grants", "kind=service+account&name=reader")
	v.see("/ui/admin", "ana+x@lab Member default , genomics", "genomics Open 1 0.00 1,500.00")

	made := regexp.MustCompile(`sheaf_[\w-]+`)
	token := made.FindString(v.want(v.post(200, "/ui/users/ana+x@lab/tokens", "name=laptop&key=k"), "Copy this token now"))
	v.want(v.post(200, "/ui/users/ana+x@lab/tokens", "name=laptop&key=k"), token)
	if made.MatchString(v.see("/ui/users/ana+x@lab/tokens", "laptop")) {
		t.Error("the token is shown again")
	}
	ana := s.visit(token)
	ana.see("/ui/projects/genomics", "Service account reader", "30d", "1,500.00")
	ana.post(200, "/ui/submit?project=genomics", "jobs: [{command: ls}]")
	ana.see("/ui/?project=genomics", "#1 · genomics")
	ana.get(403, "/ui/admin")
	ana.get(403, "/ui/users/admin")
	for _, path := range []string{"queue", "users", "users/admin/tokens", "users/ana+x@lab", "projects", "projects/genomics", "projects/genomics/members", "projects/genomics/grants"} {
		ana.post(403, "/ui/"+path, "name=x&admin=true&kind=secret")
	}

	v.post(200, "/ui/queue", "drained=true&reason=new+disks")
	ana.see("/ui/submit", "The queue is drained : new disks")
	ana.want(ana.post(503, "/ui/submit", "jobs: [{command: ls}]"), "new disks")
	v.post(200, "/ui/queue", "")
	v.see("/ui/admin", "Queue Open")

	v.post(200, "/ui/projects/genomics", "spending_limit=&retention=")
	v.post(200, "/ui/projects/genomics/grants", "kind=service+account&name=reader&remove=true")
	v.post(200, "/ui/projects/genomics/members", "user=ana%2Bx@lab&remove=true")
	s.admin.Finish(1, batch.StateSuccess)
	v.want(v.post(400, "/ui/projects/genomics", "retention=3m"), "ambiguous")
	v.post(200, "/ui/projects/genomics", "status=closed")
	if p := sheaftest.Get[batch.Project](s.admin, "/projects/genomics"); p.SpendingLimit != nil || p.Retention != "" || len(p.Members)+len(p.ServiceAccounts) > 0 || p.Status != batch.ProjectClosed {
		t.Errorf("the project is %+v", p)
	}
	v.post(200, "/ui/users/ana+x@lab", "admin=true")
	ana.see("/ui/admin", "Administration")
	v.see("/ui/api", "POST /batches Create a batch", "Idempotency-Key", "JobSpec")
	v.want(v.get(404, "/ui/nowhere"), "There is no page at this address")
}
