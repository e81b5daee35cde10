//go:build linux || darwin

package local

import (
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/rules/validate"
)

// instance is a run of a service's instance, and what it has reported.
type instance struct {
	*job
	mu      sync.Mutex
	reports []executor.Endpoint
}

func (r *rig) serve(a testAttempt, service batch.Service, previous executor.Endpoint) *instance {
	r.t.Helper()
	i := &instance{}
	a.Instance, a.Spec.Service = 1, &service
	a.Serving = &executor.Serving{Previous: previous}
	a.ReportEndpoint = func(e executor.Endpoint) {
		i.mu.Lock()
		defer i.mu.Unlock()
		i.reports = append(i.reports, e)
	}
	i.job = r.start(a)
	eventually(r.t, "the instance reports", func() bool { return i.readiness() != "" })
	return i
}

// readiness has a character for each report.
func (i *instance) readiness() (text string) {
	i.mu.Lock()
	defer i.mu.Unlock()
	for _, report := range i.reports {
		text += map[bool]string{true: "+", false: "-"}[report.Ready]
	}
	return text
}

func (i *instance) reaches(readiness string) {
	i.t.Helper()
	eventually(i.t, "the reports are "+readiness, func() bool { return i.readiness() == readiness })
}

func (i *instance) endpoint() executor.Endpoint {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.reports[len(i.reports)-1]
}

func (i *instance) stop() *job {
	i.t.Helper()
	i.cancel()
	return i.ends(batch.OutcomeCancelled, noCode)
}

// listen answers on an instance's port, in place of its command.
func (i *instance) listen(port string, handler http.HandlerFunc) *http.Server {
	i.t.Helper()
	listener, err := net.Listen("tcp", i.endpoint().Addresses[port])
	must(i.t, err)
	server := &http.Server{Handler: handler}
	go func() { _ = server.Serve(listener) }()
	i.t.Cleanup(func() { server.Close() })
	return server
}

const idle = "exec sleep 300"

func TestPortsAreExportedAndKept(t *testing.T) {
	t.Parallel()
	inModes(t, allModes, Config{Network: true}, func(t *testing.T, r *rig) {
		service := batch.Service{Ports: []string{"http", "admin-ui"}}
		const script = `echo "$SHEAF_INSTANCE 127.0.0.1:$SHEAF_PORT_HTTP 127.0.0.1:$SHEAF_PORT_ADMIN_UI."; ` + idle
		first := r.serve(r.attempt(script), service, executor.Endpoint{})
		was := first.endpoint()
		if was.Addresses["http"] == was.Addresses["admin-ui"] {
			t.Errorf("two ports share an address: %v", was.Addresses)
		}
		first.await("0 " + was.Addresses["http"] + " " + was.Addresses["admin-ui"] + ".")
		first.reaches("-+")
		first.stop()
		first.reaches("-+-")

		second := r.serve(r.attempt(script), service, was)
		if got := second.endpoint().Addresses; !maps.Equal(got, was.Addresses) {
			t.Errorf("the second run has %v, and the first had %v", got, was.Addresses)
		}
		second.stop()

		second.listen("http", http.NotFound)
		third := r.serve(r.attempt(script), service, was)
		if got := third.endpoint().Addresses; got["http"] == was.Addresses["http"] || got["admin-ui"] != was.Addresses["admin-ui"] {
			t.Errorf("with a stranger on its http port the third run has %v, and the first had %v", got, was.Addresses)
		}
		third.stop().logs("the port http moves")
	})
}

func TestAPortWaitsForItsInstance(t *testing.T) {
	var book portAllocator
	seen := map[uint16]bool{}
	for i := range 1000 { // enough for chance to repeat one many times over
		port, err := book.take()
		if err != nil || seen[port] {
			t.Fatalf("port %d was given twice (%v)", port, err)
		}
		if seen[port] = true; i%2 == 0 {
			book.release(map[string]uint16{"http": port})
		}
	}
}

func TestTCPProbe(t *testing.T) {
	t.Parallel()
	r := newRig(t, bareMode, Config{})
	i := r.serve(r.attempt(idle), batch.Service{Ports: []string{"db"}, Ready: &batch.Probe{Port: "db"}}, executor.Endpoint{})
	server := i.listen("db", http.NotFound)
	i.reaches("-+")
	server.Close()
	i.reaches("-+-")
	i.stop().logs("connection refused")
}

func TestHTTPProbe(t *testing.T) {
	t.Parallel()
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a redirect was followed") }))
	defer elsewhere.Close()
	r := newRig(t, bareMode, Config{})
	i := r.serve(r.attempt(idle), batch.Service{Ports: []string{"http"}, Ready: &batch.Probe{Port: "http", Path: "/up?deep=1"}}, executor.Endpoint{})

	// One failure does not unseat a ready instance, and three in a row do.
	statuses := []int{503, 404, 302, 500, 200, 500, 500, 500}
	before := []string{"-", "-", "-", "-+", "-+", "-+", "-+", "-+"}
	var asked atomic.Int64
	i.listen("http", func(w http.ResponseWriter, request *http.Request) {
		n := min(int(asked.Add(1)), len(statuses)+1) - 1
		if n < len(before) && i.readiness() != before[n] || request.RequestURI != "/up?deep=1" {
			t.Errorf("probe %d asks for %s after the reports %s", n, request.RequestURI, i.readiness())
		}
		w.Header().Set("Location", elsewhere.URL)
		w.WriteHeader(statuses[min(n, len(statuses)-1)])
	})
	i.reaches("-+-")
	i.stop().logs("sheaf: the instance was not ready", "/up?deep=1 answered 500")
}

func TestCommandProbeSeesWhatTheInstanceSees(t *testing.T) {
	t.Parallel()
	inModes(t, allModes, Config{Network: true, SecretsDir: tree(t, "db/password", "hunter2")}, func(t *testing.T, r *rig) {
		const facts = `"$SHEAF_PORT_HTTP $COLOUR $(id -u) $(ls /) $(cat "${SHEAF_SECRETS:-/secrets}/db/password")"`
		// The instance outlives the first probes, and still has its secret after them.
		a := r.attempt(`until [ "$(cat probes 2>/dev/null | wc -l)" -ge 2 ]; do sleep 0.02; done; echo ` + facts + ` >facts; cat facts; ` + idle)
		a.Spec.Env, a.Granted.Secrets = batch.Env{{Name: "COLOUR", Value: "red"}}, []batch.Secret{{Name: "db"}}
		probe := &batch.Probe{Command: &batch.Command{Shell: `echo noise; echo >>probes; [ "$(cat facts)" = ` + facts + ` ]`}}
		i := r.serve(a, batch.Service{Ports: []string{"http"}, Ready: probe}, executor.Endpoint{})
		i.reaches("-+")
		if log := i.await("red", "hunter2").output(); strings.Contains(log, "noise") {
			t.Errorf("the probe wrote to the log: %s", log)
		}
		i.stop()
	})
}

func TestAFailingCommandProbeIsExplainedAndAHungOneEndsWithItsInstance(t *testing.T) {
	t.Parallel()
	inModes(t, allModes, Config{}, func(t *testing.T, r *rig) {
		probe := &batch.Probe{Command: &batch.Command{Shell: `[ -e once ] && touch hung && exec sleep 300; touch once; echo no quorum; exit 4`}}
		i := r.serve(r.attempt(`until [ -e hung ]; do sleep 0.02; done; exit 3`), batch.Service{Ready: probe}, executor.Endpoint{})
		i.ends(batch.OutcomeExited, 3).logs(`exited with 4 and printed "no quorum"`)
		left := withDescendants(listProcs(), r.isOfAJob)
		if i.readiness() != "-" || len(left) > 0 {
			t.Errorf("the reports are %s, and %d processes are left", i.readiness(), len(left))
		}
	})
}

func TestPortsNeedANetwork(t *testing.T) {
	spec := &batch.Spec{Command: batch.Command{Shell: idle}, Service: &batch.Service{Ports: []string{"http"}}}
	refusal := func(r *rig, admin bool) error {
		var faults validate.Faults
		r.Refuse(spec, admin, &faults)
		return faults.Err()
	}
	closed, open := newRig(t, confinedMode, Config{}), newRig(t, confinedMode, Config{Network: true})
	if err := refusal(closed, false); err == nil || !strings.Contains(err.Error(), "/service/ports") || !strings.Contains(err.Error(), "executor.network") {
		t.Errorf("without a network: %v", err)
	}
	must(t, refusal(closed, true))
	must(t, refusal(open, false))

	a := closed.attempt("")
	a.Spec, a.Serving = spec, &executor.Serving{}
	closed.start(a).ends(batch.OutcomeError, noCode).logs("executor.network")
}
