package servertest

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/e2e/sheaftest"
	"example.com/sheaf/db/dbtest"
)

// runPrintedCurl runs the line that the server suggests, which must make a batch.
func runPrintedCurl(t *testing.T, env *sheaftest.Env, server *sheaftest.Server) {
	t.Helper()
	sheaftest.Require(t, "curl")
	line := regexp.MustCompile(`(?m)^  curl .*`).FindString(server.Stdout())
	if reply := env.Shell(line); !strings.Contains(reply, `"n_jobs":1`) {
		t.Errorf("%q printed %q, want a batch of one job", line, reply)
	}
}

func TestServeWithNoFlags(t *testing.T) {
	t.Parallel()
	env := sheaftest.NewEnv(t)
	delete(env.Vars, "XDG_DATA_HOME")
	env.Vars["HOME"] = filepath.Join(env.Home, "Pat O'Brien $HOME") // the printed line must quote it
	server := env.Launch("sheaf", "serve").Await()

	dir := filepath.Join(env.Vars["HOME"], ".local", "share", "sheaf")
	for name, want := range map[string]os.FileMode{".": 0o700, "store": 0o700, "admin.token": 0o600, "sheaf.db": 0o600, "sheaf.db-wal": 0o600} {
		info, err := os.Stat(filepath.Join(dir, name))
		if sheaftest.Must(t, err); info.Mode().Perm() != want {
			t.Errorf("%s has the mode %v, want %v", name, info.Mode().Perm(), want)
		}
	}
	saved, err := os.ReadFile(filepath.Join(dir, "admin.token"))
	sheaftest.Must(t, err)
	token := strings.TrimSpace(string(saved))
	c := server.Client(token)
	id := submit(t, c, "true")
	server.Client("").Must(http.StatusUnauthorized, "GET", "/batches", "")
	server.Stop()
	if strings.Contains(server.Stdout()+server.Stderr(), token) {
		t.Error("the token was printed")
	}

	server.Restart()
	wantSubmitted(t, c, id, "true")
	runPrintedCurl(t, env, server)
	c.Finish(id, batch.StateSuccess)
	server.Stop()
}

func TestVariablesStandInForFlags(t *testing.T) {
	t.Parallel()
	env := sheaftest.NewEnv(t)
	for name, value := range map[string]string{
		"SHEAF_DATA_DIR": "unused", "SHEAF_DB": "sqlite://db/my.db", "SHEAF_STORE": "overridden", "SHEAF_LOG_FORMAT": "json",
		"SHEAF_ADMIN_TOKEN": "chosen-token", "SHEAF_CONFIG": env.Write("c.yaml", "limits: {jobs_per_request: 2}"),
	} {
		env.Vars[name] = value
	}
	server := env.Serve("--store", "objects")
	c := server.Admin()
	submit(t, c, "true")
	sheaftest.WantIn(t, c.Must(http.StatusBadRequest, "POST", "/batches", `{"jobs": [{"command": "true", "array": {"items": [{}, {}, {}]}}]}`).String(), "limit of 2")
	for name, want := range map[string]bool{"db/my.db": true, "objects": true, "overridden": false, "unused/admin.token": false, "data": false} {
		if _, err := os.Stat(filepath.Join(env.Home, name)); (err == nil) != want {
			t.Errorf("%s: got %v, want it to exist: %v", name, err, want)
		}
	}
	runPrintedCurl(t, env, server)
	server.Stop()
	for line := range strings.Lines(server.Stderr()) {
		if !json.Valid([]byte(line)) {
			t.Errorf("the log line %q is not JSON", line)
		}
	}
	sheaftest.WantIn(t, server.Stderr(), `"path":"/batches"`)
	if strings.Contains(server.Stdout()+server.Stderr(), "chosen-token") {
		t.Error("the token was printed")
	}
}

func TestAdminTokenIsSetOnlyOnce(t *testing.T) {
	t.Parallel()
	env := sheaftest.NewEnv(t)
	server := env.Serve()
	first := server.Admin()
	env.Vars["SHEAF_ADMIN_TOKEN"] = "too-late"
	server.Restart()
	sheaftest.WantIn(t, server.Stdout(), "SHEAF_ADMIN_TOKEN is not a token of this database")
	server.Admin().Must(http.StatusUnauthorized, "GET", "/me", "")
	first.Must(http.StatusOK, "GET", "/me", "")
}

func TestSecondDatabaseKeepsTheFirstOnesToken(t *testing.T) {
	t.Parallel()
	env := sheaftest.NewEnv(t)
	first := env.Serve().Admin().Token
	env.Serve("--db", "sqlite://other.db").Admin().Must(http.StatusOK, "GET", "/me", "")
	sheaftest.WantIn(t, env.Shell(`cat "$XDG_DATA_HOME"/sheaf/admin.token.*`), first)
}

func TestServeRefusesBadSettings(t *testing.T) {
	t.Parallel()
	env := sheaftest.NewEnv(t)
	taken := strings.TrimPrefix(sheaftest.NewEnv(t).Serve().URL(), "http://")
	for _, test := range [][]string{
		{"--listen", taken, "choose another address with --listen"},
		{"--executor", "slurm", "--executor must be"},
		{"--cores", "0", "--cores: "},
		{"--cores", "all", "--cores: "},
		{"--memory", "0", "--memory must be more than 0"},
		{"--memory", "16", "has no unit"},
		{"--log-format", "xml", "text or json"},
		{"--config", env.Write("bad.yaml", "limits:\n  jobs: 1\n"), `bad.yaml: line 2: unknown key "jobs"`},
		{"--tls-cert", "cert.pem", "go together"},
		{"--db", "postgres://localhost/sheaf", "must be mysql://"},
		{"--store", "s3://bucket", "gs://bucket/prefix or a directory"},
		{"--store", env.Write("a-file", ""), "not a directory"},
		{"--port", "80", "unknown flag"},
	} {
		wantFailure(t, env.Run("serve", test[0], test[1]), test[2])
	}
	env.Vars["SHEAF_ADMIN_TOKEN"] = "two words"
	wantFailure(t, env.Run("serve"), "SHEAF_ADMIN_TOKEN must be")
	env.Vars["SHEAF_PAUSED"] = "maybe"
	wantFailure(t, env.Run("serve"), "SHEAF_PAUSED")
}

func TestServeRefusesABadMount(t *testing.T) {
	t.Parallel()
	env := sheaftest.NewEnv(t)
	wantFailure(t, env.Run("serve", "--config", env.Write("mount.yaml", "executor: {mounts: [{path: data}]}")), "must be an absolute path")
}

const lateBody = `{"jobs": [{"command":"late"}]}`

// terminateMidRequest sends SIGTERM while a handler is waiting for lateBody.
func terminateMidRequest(t *testing.T, server *sheaftest.Server) *sheaftest.Conn {
	t.Helper()
	conn := server.Admin().BeginPost("/batches", fmt.Sprint("Content-Length: ", len(lateBody)), "Expect: 100-continue")
	if reply, err := conn.Reply(); reply.Status != http.StatusContinue {
		t.Fatalf("got %v (error: %v), want 100", reply, err)
	}
	server.Signal(syscall.SIGTERM)
	sheaftest.Eventually(t, "the shutdown to begin", func() bool { return strings.Contains(server.Stderr(), "shutting down") })
	return conn
}

func TestSIGTERMFinishesTheRequestInFlight(t *testing.T) {
	t.Parallel()
	env := sheaftest.NewEnv(t)
	server := env.Serve("--config", env.Write("c.yaml", "timeouts: {body: 5m, shutdown: 5m}"))
	conn := terminateMidRequest(t, server)
	_, err := io.WriteString(conn, lateBody)
	sheaftest.Must(t, err)
	reply, err := conn.Reply()
	if reply.Status != http.StatusCreated {
		t.Fatalf("got %v (error: %v), want 201", reply, err)
	}
	if result := server.Wait(); result.Code != 0 {
		t.Errorf("exited with %d:\n%s", result.Code, result.Stderr)
	}
	server.Restart()
	wantSubmitted(t, server.Admin(), sheaftest.Decode[batch.Created](t, reply).ID, "late")
}

func TestShutdownDoesNotWaitForEver(t *testing.T) {
	t.Parallel()
	env := sheaftest.NewEnv(t)
	server := env.Serve("--config", env.Write("c.yaml", "timeouts: {body: 1h, shutdown: 100ms}"))
	terminateMidRequest(t, server)
	wantFailure(t, server.Wait(), "were cut off")
}

func TestSecondSignalEndsTheServerAtOnce(t *testing.T) {
	t.Parallel()
	env := sheaftest.NewEnv(t)
	server := env.Serve("--config", env.Write("c.yaml", "timeouts: {body: 1h, shutdown: 1h}"))
	terminateMidRequest(t, server)
	server.Signal(syscall.SIGTERM)
	if result := server.Wait(); result.Code != -1 {
		t.Errorf("exited with %d, want it ended by the signal", result.Code)
	}
}

func TestServersStartTogetherOnAnEmptyDatabase(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, url string) {
		env := sheaftest.NewEnv(t)
		env.Vars["SHEAF_DB"] = url
		var servers [3]*sheaftest.Server
		for i := range servers {
			servers[i] = env.Launch("sheaf", "serve", "--executor", "none")
		}
		for _, server := range servers {
			sheaftest.WantIn(t, server.Await().Stdout(), "admin.token")
		}
		for i, server := range servers {
			command := fmt.Sprint("echo ", i)
			wantSubmitted(t, servers[(i+1)%len(servers)].Admin(), submit(t, server.Admin(), command), command)
		}
		if tokens := sheaftest.Get[struct{ Tokens []batch.Token }](servers[0].Admin(), "/users/admin/tokens").Tokens; len(tokens) != 1 {
			t.Errorf("got the tokens %+v, want one", tokens)
		}
	})
}

func TestKubernetesExecutorNeedsACluster(t *testing.T) {
	t.Parallel()
	env := sheaftest.NewEnv(t)
	sheaftest.WantIn(t, env.Run("serve", "--executor", "kubernetes").Stderr, "found no cluster")
}
