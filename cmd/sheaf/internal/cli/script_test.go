package cli_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"example.com/sheaf/batch/e2e/sheaftest"
)

func TestMain(m *testing.M) { sheaftest.Main(m) }

// TestScripts runs each transcript against a server of its own, which is the default local one: a
// script has no SHEAF_URL or SHEAF_TOKEN unless it sets them from $URL and $TOKEN. The server runs
// jobs, unless the script has a file serve.flags that says otherwise.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata", Setup: startServer,
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"api": api, "exits": exits, "eventually": eventually, "capture": capture},
	})
}

type adminKey struct{}

func startServer(script *testscript.Env) error {
	env := sheaftest.NewEnv(script.T().(testing.TB))
	argv := []string{"sheaf", "serve"}
	if flags, err := os.ReadFile(filepath.Join(script.WorkDir, "serve.flags")); err == nil {
		argv = append(argv, strings.Fields(strings.ReplaceAll(string(flags), "$WORK", script.WorkDir))...)
	}
	server := env.Launch(argv...).Await()
	address, err := url.Parse(server.URL())
	if err != nil {
		return err
	}
	for name, value := range env.Vars {
		script.Setenv(name, value)
	}
	script.Setenv("SHEAF_LISTEN", address.Host)
	script.Setenv("URL", server.URL())
	front := withoutUploadRecords(address)
	script.Defer(front.Close)
	script.Setenv("URL_WITHOUT_RECORDS", front.URL)
	script.Setenv("TOKEN", env.Token())
	script.Values[adminKey{}] = server.Admin()
	return nil
}

// withoutUploadRecords passes on all but the records of uploads, to make a batch as the first release did.
func withoutUploadRecords(server *url.URL) *httptest.Server {
	proxy := httputil.NewSingleHostReverseProxy(server)
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/.uploads/") {
			_, _ = w.Write([]byte("{}"))
			return
		}
		proxy.ServeHTTP(w, r)
	}))
}

// api METHOD PATH [BODY] makes a request as the administrator, and prints the reply.
func api(ts *testscript.TestScript, refused bool, args []string) {
	reply, err := ts.Value(adminKey{}).(*sheaftest.Client).Do(args[0], args[1], strings.NewReader(strings.Join(args[2:], " ")))
	ts.Check(err)
	_, _ = ts.Stdout().Write(reply.Body)
	if reply.Status >= http.StatusBadRequest != refused {
		ts.Fatalf("got the status %d", reply.Status)
	}
}

// exits CODE PROGRAM ARG... is exec for a program that must exit with that code.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	code, err := 0, ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exited with %d, want %s", code, args[0])
	}
}

// eventually PATTERN PROGRAM ARG... runs a program until its output matches.
func eventually(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile("(?m)" + args[0])
	for deadline := time.Now().Add(sheaftest.Timeout); ; time.Sleep(100 * time.Millisecond) {
		if _ = ts.Exec(args[1], args[2:]...); pattern.MatchString(ts.ReadFile("stdout")) {
			return
		}
		if time.Now().After(deadline) {
			ts.Fatalf("the output never matched")
		}
	}
}

// capture NAME sets a variable to the last command's output.
func capture(ts *testscript.TestScript, _ bool, args []string) {
	ts.Setenv(args[0], strings.TrimSpace(ts.ReadFile("stdout")))
}
