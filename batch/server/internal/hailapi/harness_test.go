package hailapi_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/e2e/sheaftest"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/sizing"
	"example.com/sheaf/batch/server/internal/api"
	"example.com/sheaf/batch/server/internal/apptest"
	"example.com/sheaf/batch/server/internal/driver"
	"example.com/sheaf/batch/server/internal/hailapi"
	"example.com/sheaf/batch/server/internal/httpx"
	"example.com/sheaf/db/dbtest"
)

func TestMain(m *testing.M) { dbtest.Main(m) }

const v1 = "/api/v1alpha"

var tokens atomic.Int64

var config = hailapi.Config{Regions: []string{"local", "far"}, Worker: "bench", Buckets: map[string]string{"bucket": "mapped/bucket/"}}

// harness is a server with both APIs. Its requests are the administrator's. No job runs until drive.
type harness struct {
	*apptest.Server
	t        *testing.T
	token    string
	pools    sizing.Pools
	handler  http.Handler
	storeDir string
}

func onBoth(t *testing.T, test func(h harness)) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, url string) { test(newHarness(t, url)) })
}

func onSQLite(t *testing.T) harness {
	t.Parallel()
	return newHarness(t, dbtest.SQLiteURL(t))
}

func newHarness(t *testing.T, url string) harness {
	storeDir := t.TempDir()
	installation := apptest.New(t, url, apptest.OpenDir(t, storeDir), dbtest.RunningClock())
	installation.Config.Callbacks.Allow = []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}
	installation.Housekeeping.CallbackBody = hailapi.CallbackBody
	pools := installation.Config.Pools
	for i := range pools {
		pools[i].PricePerCoreHour = 3600
	}
	server := installation.Start()

	router := httpx.NewRouter(server.App, httpx.Options{})
	api.Mount(router)
	hailapi.Mount(router, config)
	h := harness{Server: server, t: t, token: apptest.AdminToken, pools: pools, handler: router, storeDir: storeDir}
	h.do("POST", "/projects", `{"name":"test"}`).is(201)
	return h
}

func (h harness) must(err error) {
	h.t.Helper()
	sheaftest.Must(h.t, err)
}

// newUser returns the harness of a new member of some projects.
func (h harness) newUser(name string, projects ...string) harness {
	h.t.Helper()
	h.do("POST", "/users", toJSON(map[string]any{"name": name, "projects": projects})).is(201)
	h.token = h.do("POST", "/users/"+name+"/tokens", "{}").is(201).at("token").(string)
	return h
}

type reply struct {
	t       *testing.T
	request string
	status  int
	header  http.Header
	body    string
}

func (h harness) do(method, path, body string) reply {
	request, recorder := httptest.NewRequest(method, path, strings.NewReader(body)), httptest.NewRecorder()
	request.Header.Set("Authorization", "Bearer "+h.token)
	h.handler.ServeHTTP(recorder, request)
	return reply{h.t, fmt.Sprintf("%s %.200s %.500s", method, path, body), recorder.Code, recorder.Header(), recorder.Body.String()}
}

func (h harness) get(path string) reply        { return h.do("GET", v1+path, "") }
func (h harness) post(path, body string) reply { return h.do("POST", v1+path, body) }
func (h harness) patch(path string) reply      { return h.do("PATCH", v1+path, "") }

func (r reply) is(status int) reply {
	r.t.Helper()
	if r.status != status {
		r.t.Fatalf("%s\ngave %d, want %d: %.2000s", r.request, r.status, status, r.body)
	}
	return r
}

// fails wants an error in Hail's form whose text matches a pattern.
func (r reply) fails(status int, pattern string) {
	r.t.Helper()
	if r.status != status || !regexp.MustCompile(fmt.Sprintf("^%d: .*(%s)", status, pattern)).MatchString(r.body) {
		r.t.Errorf("%s\ngave %d %.1000s\nwant %d %s", r.request, r.status, r.body, status, pattern)
	}
}

func toJSON(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(text)
}

func fromJSON(text string) (value any) {
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		return text
	}
	return value
}

func (r reply) at(key string) any {
	fields, _ := fromJSON(r.body).(map[string]any)
	return fields[key]
}

// within reports whether got is want, but for further members of its objects.
func within(want, got any) bool {
	fields, ok := want.(map[string]any)
	if !ok {
		return reflect.DeepEqual(want, got)
	}
	have, ok := got.(map[string]any)
	for key, value := range fields {
		member, present := have[key]
		ok = ok && present && within(value, member)
	}
	return ok
}

func (r reply) has(want string) reply {
	r.t.Helper()
	if !within(fromJSON(want), fromJSON(r.is(200).body)) {
		r.t.Errorf("%s\ngave %s\nwant %s", r.request, r.body, want)
	}
	return r
}

// lists wants one field of each entry of a list, between spaces.
func (r reply) lists(list, field, want string) reply {
	r.t.Helper()
	var got []string
	for _, entry := range r.is(200).at(list).([]any) {
		got = append(got, fmt.Sprint(entry.(map[string]any)[field]))
	}
	if strings.Join(got, " ") != want {
		r.t.Errorf("%s\ngave %s %v, want [%s]", r.request, field, got, want)
	}
	return r
}

// until reads a path, and does the background's work, until the reply has the JSON.
func (h harness) until(path, want string) reply {
	h.t.Helper()
	var last reply
	sheaftest.Poll(func() bool {
		h.must(h.Housekeeper.RunBackgroundTasks(h.t.Context()))
		last = h.get(path).is(200)
		return within(fromJSON(want), fromJSON(last.body))
	})
	return last.has(want)
}

// job is a job in today's form, with further members.
func job(id int, command string, members ...string) string {
	process := fmt.Sprintf(`"job_id":%d,"process":{"type":"docker","image":"ubuntu:24.04","command":%s}`, id, toJSON(strings.Fields(command)))
	return "{" + strings.Join(append([]string{process}, members...), ",") + "}"
}

func list(entries ...string) string { return "[" + strings.Join(entries, ",") + "]" }

func group(id, parent int, members ...string) string {
	return "{" + strings.Join(append(members, fmt.Sprintf(`"job_group_id":%d,"in_update_parent_id":%d`, id, parent)), ",") + "}"
}

// whole is the body of create-fast or update-fast. spec holds all of the spec but its counts.
func whole(key, spec string, groups []string, jobs ...string) string {
	return fmt.Sprintf(`{"bunch":%s,"job_groups":%s,%q:{%s,"n_jobs":%d,"n_job_groups":%d}}`, list(jobs...), list(groups...), key, spec, len(jobs), len(groups))
}

func newToken() string { return fmt.Sprintf(`"token":"%d"`, tokens.Add(1)) }

func (h harness) createFast(groups []string, jobs ...string) reply {
	return h.post("/batches/create-fast", whole("batch", `"billing_project":"test",`+newToken(), groups, jobs...))
}

func (h harness) updateFast(b string, groups []string, jobs ...string) reply {
	return h.post(b+"/update-fast", whole("update", newToken(), groups, jobs...))
}

func (h harness) open(nJobs, nGroups int) string {
	h.t.Helper()
	return h.post("/batches/create", fmt.Sprintf(`{"billing_project":"test",%s,"n_jobs":%d,"n_job_groups":%d}`, newToken(), nJobs, nGroups)).path()
}

// path is that of the batch which the request created.
func (r reply) path() string {
	r.t.Helper()
	return fmt.Sprint("/batches/", r.is(200).at("id"))
}

// drive starts a real driver over a scripted executor.
func (h harness) drive() {
	settings := driver.DefaultConfig()
	settings.Pools, settings.LeaseTTL, settings.Poll, settings.Backoff = h.pools, time.Hour, 10*time.Millisecond, time.Millisecond
	runs := executor.Route(scripted{}, (*batch.Spec).IsFromHail, hailapi.NewAdapter(scripted{}, h.App.Store(), config))
	d := driver.New(h.DB, h.App.Store(), runs, settings, slog.New(slog.DiscardHandler), nil)
	h.Go(d.Run)
}

func endsOf(copies []batch.FileCopy) (ends []string) {
	for _, c := range copies {
		ends = append(ends, strings.TrimSpace("{"+c.From+" "+c.To+"} "+c.Pattern))
	}
	return ends
}

// scripted knows the commands "exit N", "end OUTCOME [N]", "hold", "repeat TEXT", and "show", which prints what it was given.
type scripted struct{}

func (scripted) Info() executor.Info {
	return executor.Info{ID: "scripted", Mcpu: 64_000, MemoryBytes: 1 << 50}
}

func (scripted) Run(ctx context.Context, a executor.Attempt, attemptIO executor.IO) lifecycle.Result {
	words, result := a.Spec.Command.Argv, lifecycle.Result{Outcome: batch.OutcomeExited, ExitCode: new(0)}
	time.Sleep(2 * time.Millisecond) // so that every attempt has a cost
	switch words[0] {
	case "hold":
		_, _ = io.WriteString(attemptIO.Log, "é\xc3")
		<-ctx.Done()
		return lifecycle.Result{Outcome: batch.OutcomeCancelled}
	case "repeat":
		fmt.Fprint(attemptIO.Log, strings.Repeat(words[1], 100_000))
	case "show":
		fmt.Fprint(attemptIO.Log, a.Env, endsOf(a.Spec.InputFiles), endsOf(a.Spec.OutputFiles))
		fmt.Fprintf(attemptIO.Log, " keeps=%t contentOnly=%t", a.Spec.KeepsScratchFiles(), a.ContentOnly)
	case "end":
		result = lifecycle.Result{Outcome: batch.Outcome(words[1]), Message: "as told"}
	}
	if code, err := strconv.Atoi(words[len(words)-1]); err == nil {
		result.ExitCode = &code
	}
	return result
}
