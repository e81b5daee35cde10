//go:build unix

package runtest

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/e2e/sheaftest"
	"example.com/sheaf/batch/rules/lifecycle"
)

func TestOtherUsersJobsAreConfined(t *testing.T) {
	onBoth(t, func(t *testing.T, env *sheaftest.Env) {
		// The mount holds the data folder and the config, which must be hidden all the same.
		server := serve(t, env, fmt.Sprintf("executor: {mounts: [{path: %q}]}", env.Home))
		admin := server.Admin()
		skipIfCaveat(t, admin, lifecycle.NoSandbox, "a bubblewrap that works")
		token, shared, outside := filepath.Join(env.DataDir(), "admin.token"), env.Write("shared", "data"), filepath.Join(t.TempDir(), "outside")
		config := filepath.Join(env.Home, "sheaf.yaml")
		sheaftest.Must(t, os.WriteFile(outside, []byte("data"), 0o600))
		// Open to all, so that it is the sandbox that refuses and not the files' modes.
		for _, path := range []string{env.Home, filepath.Dir(env.DataDir()), env.DataDir(), token, shared, config, outside, filepath.Dir(outside)} {
			sheaftest.Must(t, os.Chmod(path, 0o755))
		}
		job := object{
			"env": object{"TOKEN": token, "CONFIG": config, "SHARED": shared, "OUTSIDE": outside},
			"command": `can() { if (eval "$2") >/dev/null 2>&1; then printf '%s ' "$1"; fi; }
				can scratch 'echo >/io/file'; can mount 'grep -q . "$SHARED"'; can write 'echo >>"$SHARED"'
				can token 'grep -q . "$TOKEN"'; can config 'grep -q . "$CONFIG"'; can outside 'grep -q . "$OUTSIDE"'`,
		}
		for c, want := range map[*sheaftest.Client]string{admin: "scratch mount write token config outside ", admin.NewUser("ada"): "scratch mount "} {
			id := submit(t, c, job)
			c.Finish(id, batch.StateSuccess)
			if got := c.Log(id, 1); got != want {
				t.Errorf("the job could reach %q, want %q", got, want)
			}
		}
	})
}

func TestWithoutBubblewrapOnlyAdministratorsJobsRun(t *testing.T) {
	onBoth(t, func(t *testing.T, env *sheaftest.Env) {
		env.Vars["PATH"] = t.TempDir()
		server, job := serve(t, env, ""), object{"command": `echo ran >"$SHEAF_IO/file"`}
		admin := server.Admin()
		id := submit(t, admin, job)
		admin.Finish(id, batch.StateSuccess)
		sheaftest.WantIn(t, fmt.Sprint(admin.Job(id, 1).Notes), "no sandbox")

		user := admin.NewUser("ada")
		id = submit(t, user, job)
		user.Finish(id, batch.StateFailure)
		refused := user.Job(id, 1)
		wantJob(t, refused, batch.Errored, batch.OutcomeError)
		sheaftest.WantIn(t, refused.Attempts[0].Message, "only administrators' jobs", "bubblewrap", "allow_unsandboxed")
		server.Stop()

		user = serve(t, env, "executor: {allow_unsandboxed: true}").Client(user.Token)
		user.Finish(submit(t, user, job), batch.StateSuccess)
	})
}
