package servertest

import (
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/sheaf/batch/e2e/sheaftest"
	"example.com/sheaf/db/dbtest"
	"example.com/sheaf/specstore/storetest"
)

func execSQL(t *testing.T, url string, statements ...string) {
	t.Helper()
	for _, statement := range statements {
		dbtest.Exec(t, url, statement)
	}
}

func useFakeGCS(t *testing.T, env *sheaftest.Env) {
	host, bucket := storetest.FakeGCS(t)
	env.Vars["STORAGE_EMULATOR_HOST"], env.Vars["SHEAF_STORE"] = host, "gs://"+bucket+"/specs"
}

func TestWrongStoreIsRefused(t *testing.T) {
	t.Parallel()
	env := sheaftest.NewEnv(t)
	useFakeGCS(t, env)
	server := env.Serve()
	id := submit(t, server.Admin(), "true")
	server.Stop()

	wrong := filepath.Join(env.Home, "elsewhere")
	for _, store := range []string{wrong, env.Vars["SHEAF_STORE"] + "-typo"} {
		wantFailure(t, env.Run("serve", "--store", store), store, "holds none of its objects", "check --store")
	}
	wantFailure(t, env.Run("serve", "--store", "gs://no-such-bucket/specs"), "no-such-bucket")
	server.Restart()
	wantSubmitted(t, server.Admin(), id, "true")
	server.Stop()

	// The way out that the message offers, for a store that is really lost.
	sheaftest.WantIn(t, env.MustRun("admin", "resume", "--store", wrong), wrong+" held none of the database's objects")
	c := env.Serve("--store", wrong).Admin()
	if reply := c.Must(http.StatusInternalServerError, "GET", "/batches/1/jobs/1", ""); reply.Code() != "damaged" {
		t.Errorf("got %v, want the lost spec reported as damaged", reply)
	}
	wantSubmitted(t, c, submit(t, c, "again"), "again")
}

func TestPurgeRefusesAnAgeThatCouldBeMisread(t *testing.T) {
	t.Parallel()
	env := sheaftest.NewEnv(t)
	env.MustRun("admin", "migrate")
	wantFailure(t, env.Run("admin", "purge", "--older-than", "3"), "--older-than", "with its unit")
	wantFailure(t, env.Run("admin", "purge", "--older-than", "1m"), "--older-than", "minutes or months")
	sheaftest.WantIn(t, env.MustRun("admin", "purge", "--older-than", "3d"), "Purged 0")
}

func TestPurgeWithRebuildLeavesNoTraceOfDeletedRows(t *testing.T) {
	t.Parallel()
	env, url := sheaftest.NewEnv(t), dbtest.SQLiteURL(t)
	env.Vars["SHEAF_DB"] = url
	env.MustRun("admin", "migrate")
	const secret = "a-leaked-password"
	dbtest.Exec(t, url, "INSERT INTO log_tails (batch_id, path, start, bytes) VALUES (1, '1/1', 0, ?)", []byte(secret))
	dbtest.Exec(t, url, "DELETE FROM log_tails")
	hasTrace := func() bool {
		content, err := os.ReadFile(strings.TrimPrefix(url, "sqlite://"))
		sheaftest.Must(t, err)
		return strings.Contains(string(content), secret)
	}
	if !hasTrace() {
		t.Fatal("the deleted row left no trace to remove")
	}
	env.MustRun("admin", "purge", "--rebuild")
	if hasTrace() {
		t.Error("the file still has the deleted row's text")
	}
}

func wantNoPassword(t *testing.T, output string) {
	t.Helper()
	if strings.Contains(output, "hunter") {
		t.Errorf("the password was printed:\n%s", output)
	}
}

// hangsUp returns the address of a server that closes every connection.
func hangsUp(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	sheaftest.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_ = conn.Close()
		}
	}()
	return listener.Addr().String()
}

func TestMistakesDoNotPrintThePassword(t *testing.T) {
	t.Parallel()
	env := sheaftest.NewEnv(t)
	at := "@" + hangsUp(t)
	good := "mysql://sheaf:hunter2" + at + "/sheaf"
	for _, args := range [][]string{
		{"serve", "--db", good},
		{"serve", "--db", good + "?parseTime=true"},
		{"serve", "--db", "mysql://sheaf:hunter2" + at},
		{"serve", "--db", "mysql://sheaf:hunter%zz" + at + "/sheaf"},
		{"serve", "--db", "mysql://sheaf:hunter/2" + at + "/sheaf"},
		{"serve", "--db", "mysql://sheaf:hunter#2" + at + "/sheaf"},
		{"serve", "--db", "sheaf:hunter2" + at + "/sheaf"},
		{"serve", "--store", good},
		{"serve", "-db=" + good},
		{"serve", good},
		{"admin", "check", "--db", good},
		{"admin", "migrate", "mysql://sheaf:a hunter@2" + at + "/sheaf"},
	} {
		result := env.Run(args...)
		wantFailure(t, result, "sheaf: ")
		wantNoPassword(t, result.Output())
	}
	env.Vars["SHEAF_DB"] = good
	wantNoPassword(t, env.MustRun("serve", "--help"))
}

func TestMySQLPasswordWorksAndIsNotPrinted(t *testing.T) {
	t.Parallel()
	root := dbtest.MySQLURL(t)
	u, err := url.Parse(root)
	sheaftest.Must(t, err)
	const password = "hunter/2 @:?#%"
	name := u.Path[1:]
	execSQL(t, root, "CREATE USER "+name+" IDENTIFIED BY '"+password+"'", "GRANT ALL ON "+name+".* TO "+name)
	env := sheaftest.NewEnv(t)

	u.User = url.UserPassword(name, "hunter3")
	result := env.Run("serve", "--db", u.String())
	wantFailure(t, result, "Access denied")
	wantNoPassword(t, result.Output())

	u.User = url.UserPassword(name, password)
	server := env.Serve("--db", u.String())
	c := server.Admin()
	submit(t, c, "true")
	execSQL(t, root, "DROP DATABASE "+name)
	reply := c.Must(http.StatusServiceUnavailable, "GET", "/readyz", "")
	server.Stop()
	wantNoPassword(t, reply.String()+server.Stdout()+server.Stderr())
}
