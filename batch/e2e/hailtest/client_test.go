// Package hailtest runs Hail's own Python client against a real server. The tests are the Python files here.
package hailtest

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"example.com/sheaf/batch/e2e/sheaftest"
)

func TestMain(m *testing.M) { sheaftest.Main(m) }

// The client looks for Hail's own service and for cloud metadata servers unless it is told not to.
// It and the server therefore share a network namespace that has only loopback.
var isolated = []string{"bwrap", "--dev-bind", "/", "/", "--unshare-net", "--unshare-pid", "--proc", "/proc", "--die-with-parent", "--"}

var allPassed = regexp.MustCompile(`Ran [1-9]\d* tests in .*\n\nOK\n$`)

func TestHailClient(t *testing.T) {
	sheaftest.SkipIfShort(t)
	sheaftest.Require(t, "bwrap")
	bin := os.Getenv("HAIL_CLIENT_BIN")
	if bin == "" {
		sheaftest.SkipMissing(t, `Hail's client: eval "$(.ci/hail.sh install)"`)
	}
	modules, err := fs.Glob(os.DirFS("."), "test_*.py")
	if err != nil || len(modules) == 0 {
		t.Fatalf("found no Python tests (%v)", err)
	}
	manual, err := os.ReadFile(filepath.Join(sheaftest.Root(t), "docs", "hail.md"))
	if err != nil {
		t.Fatal(err)
	}
	for _, module := range modules {
		t.Run(module, func(t *testing.T) {
			t.Parallel()
			env := sheaftest.NewEnv(t)
			if probe := env.Spawn(append(isolated, "true")...).Wait(); probe.Code != 0 {
				sheaftest.SkipMissing(t, "bubblewrap to make a network namespace: "+probe.Output())
			}
			// A copy keeps Python's caches out of the checkout.
			if err := os.CopyFS(filepath.Join(env.Home, "tests"), os.DirFS(".")); err != nil {
				t.Fatal(err)
			}
			env.Write("hail.md", string(manual))
			env.Write("tokens.json", `{"default": "token-of-the-administrator"}`)
			maps.Copy(env.Vars, map[string]string{
				"SHEAF_ADMIN_TOKEN": "token-of-the-administrator", "SHEAF_LISTEN": "127.0.0.1:8080",
				// No test uses GCS. A bucket that is not mapped by mistake would be refused by the server itself.
				"STORAGE_EMULATOR_HOST": "127.0.0.1:8080",

				"HAIL_TERRA": "1", "HAIL_LOCATION": "gce", "HAIL_DOMAIN": "127.0.0.1:8080", "HAIL_DEFAULT_NAMESPACE": "default",
				"HAIL_TOKENS_FILE": filepath.Join(env.Home, "tokens.json"), "HAIL_GCS_BUCKET_ALLOW_LIST": "scratch",
				"HAIL_BATCH_BILLING_PROJECT": "default", "HAIL_BATCH_REMOTE_TMPDIR": "gs://scratch/tmp",
				"GOOGLE_APPLICATION_CREDENTIALS": env.Write("no-credentials.json", `{"type":"authorized_user"}`),
			})
			result := env.Spawn(append(isolated, filepath.Join(bin, "python"), "-m", "unittest", "discover", "-v", "-s", "tests", "-p", module)...).Wait()
			if result.Code != 0 || !allPassed.MatchString(result.Stderr) {
				t.Errorf("exited with %d:\n%s", result.Code, result.Output())
			}
			t.Log(allPassed.FindString(result.Stderr))
		})
	}
}
