package servertest

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/sheaf/batch/e2e/sheaftest"
	"example.com/sheaf/db/dbtest"
)

func TestMigrate(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, url string) {
		env := sheaftest.NewEnv(t)
		env.Vars["SHEAF_DB"] = url
		wantFailure(t, env.Run("admin", "check"), "database")
		for range 2 {
			sheaftest.WantIn(t, env.MustRun("admin", "migrate"), "up to date")
		}
		sheaftest.WantIn(t, env.MustRun("admin", "check"), "batches: 0")

		// A later release's migration, first one that this program can live with.
		execSQL(t, url, "INSERT INTO schema_versions (version_id, is_applied) VALUES (9999, 1)")
		server := env.Serve()
		submit(t, server.Admin(), "true")
		server.Stop()
		execSQL(t, url, "UPDATE settings SET value = '9999' WHERE name = 'oldest_compatible_schema'")
		wantFailure(t, env.Run("serve"), "too new")
		wantFailure(t, env.Run("admin", "migrate"), "too new")
	})
}

func TestAdminDoesNotCreateAMistypedDatabase(t *testing.T) {
	t.Parallel()
	env := sheaftest.NewEnv(t)
	wantFailure(t, env.Run("admin", "check", "--data-dir", "typo"), "no database", "--data-dir")
	wantFailure(t, env.Run("admin", "chek"), "unknown command")
	if entries, err := os.ReadDir(env.Home); err != nil || len(entries) > 0 {
		t.Errorf("got %v (error: %v), want nothing made", entries, err)
	}
}

func TestRecoverToken(t *testing.T) {
	t.Parallel()
	env := sheaftest.NewEnv(t)
	server := env.Serve()
	server.Admin().NewUser("pat")
	for _, user := range []string{"admin", "pat"} {
		token := strings.TrimSuffix(env.MustRun("admin", "recover-token", user), "\n")
		sheaftest.WantIn(t, server.Client(token).Must(http.StatusOK, "GET", "/me", "").String(), `"name":"`+user+`"`)
	}
	server.Admin().Must(http.StatusOK, "GET", "/me", "")
	result := env.Run("admin", "recover-token", "nobody")
	if wantFailure(t, result, "nobody"); result.Stdout != "" {
		t.Errorf("printed %q, which a script would take for a token", result.Stdout)
	}
}

// onlyObject returns the file of the one bunch in the default store.
func onlyObject(t *testing.T, env *sheaftest.Env) string {
	t.Helper()
	objects, _ := filepath.Glob(filepath.Join(env.DataDir(), "store", "*", "bunches", "*", "*"))
	if len(objects) != 1 {
		t.Fatalf("got the objects %v, want one", objects)
	}
	return objects[0]
}

func TestCheckFindsDamage(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, url string) {
		env := sheaftest.NewEnv(t)
		env.Vars["SHEAF_DB"] = url
		submit(t, env.Serve().Admin(), "true")
		const passed = "The check passed (batches: 1, jobs: 1, objects: 1, problems: 0)"
		sheaftest.WantIn(t, env.MustRun("admin", "check"), passed)

		execSQL(t, url, "UPDATE batches SET n_ready = n_ready + 1")
		wantFailure(t, env.Run("admin", "check"), "batch 1: the counters", "the check failed")
		execSQL(t, url, "UPDATE batches SET n_ready = n_ready - 1")

		object := onlyObject(t, env)
		content, err := os.ReadFile(object)
		sheaftest.Must(t, err)
		sheaftest.Must(t, os.WriteFile(object, content[:len(content)-1], 0o600))
		wantFailure(t, env.Run("admin", "check"), filepath.Base(object), "damaged")
		sheaftest.Must(t, os.Remove(object))
		wantFailure(t, env.Run("admin", "check"), filepath.Base(object), "not found")

		sheaftest.Must(t, os.WriteFile(object, content, 0o600))
		sheaftest.WantIn(t, env.MustRun("admin", "check"), passed)
	})
}

func TestPauseOutlastsARestartAndAFailedCheck(t *testing.T) {
	t.Parallel()
	env := sheaftest.NewEnv(t)
	first := env.Serve("--paused")
	submit(t, first.Admin(), "true")
	first.Stop()
	sheaftest.Must(t, os.Remove(onlyObject(t, env)))
	wantFailure(t, env.Run("admin", "check"), "not found")
	server := env.Serve()
	sheaftest.WantIn(t, server.Stderr(), "paused")

	sheaftest.WantIn(t, env.MustRun("admin", "resume"), "resumed")
	if server.Restart(); strings.Contains(server.Stderr(), "paused") {
		t.Errorf("still paused:\n%s", server.Stderr())
	}
}
