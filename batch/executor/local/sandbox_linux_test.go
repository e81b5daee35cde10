package local

import (
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
)

func TestAdministratorSeesTheMachine(t *testing.T) {
	dir, hadIO := tree(t, "in", "data"), exists("/io")
	r := newRig(t, adminMode, Config{Hide: []string{dir}})
	network, err := os.Readlink("/proc/self/ns/net")
	must(t, err)
	r.holds(r.attempt(""), "cp "+dir+"/in "+dir+"/out", "test $SHEAF_IO = /io", "test -d /sys/kernel",
		fmt.Sprintf("test $(id -u) = %d", os.Geteuid()), "test $(readlink /proc/self/ns/net) = '"+network+"'", "! mkdir /would-vanish")
	if !exists(dir+"/out") || exists("/io") != hadIO {
		t.Error("the job's file is missing, or /io was made on the machine")
	}
}

func TestOthersAreConfined(t *testing.T) {
	private, shown, writable := tree(t, "file", ""), tree(t, "file", ""), tree(t)
	r := newRig(t, confinedMode, Config{Mounts: []Mount{{Path: shown}, {Path: writable, Writable: true}}})
	conditions := []string{
		"test ! -e " + private, "test ! -e " + r.slot.dir, "test ! -e /home -a ! -e /sys -a ! -e /var",
		"cat " + shown + "/file", "! touch " + shown + "/new", "touch " + writable + "/new",
		"cat /etc/passwd", "test ! -r /etc/shadow", "test ! -w /etc -a ! -w /usr -a ! -w /", "test $(id -u) != 0",
		"test ! -e /tmp/own && touch /tmp/own /dev/shm/own /io/own",
		"set -- /proc/[0-9]*; test $# -le 3",
		"test $(grep -c '^Cap\\(Inh\\|Prm\\|Eff\\|Amb\\):.0*$' /proc/self/status) = 4", "grep 'NoNewPrivs:.1' /proc/self/status",
		"test $(cut -d' ' -f7 /proc/self/stat) = 0",
		"! ls -l /proc/$$/fd | grep -v '/dev/null\\|pipe:\\|^total'",
		"grep 'CapBnd:.0*$' /proc/self/status",
	}
	r.holds(r.attempt(""), conditions...)
	r.holds(r.attempt(""), conditions...) // nothing of the first job's is left
	if !exists(writable + "/new") {
		t.Error("the write to a writable mount did not reach the machine")
	}
}

func TestNetwork(t *testing.T) {
	if _, err := exec.LookPath("bash"); err != nil {
		lacking(t, "bash")
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	connect := fmt.Sprintf("bash -c ': >/dev/tcp/127.0.0.1/%d'", listener.Addr().(*net.TCPAddr).Port)
	r := newRig(t, confinedMode, Config{})
	r.holds(r.attempt(""), "! "+connect)
	r = newRig(t, confinedMode, Config{Network: true})
	r.holds(r.attempt(""), connect)
}

func TestHiddenPaths(t *testing.T) {
	dir := tree(t, "open", "text", "key", "text", "a/data/token", "text", "secrets/db/password", "text")
	alias := tree(t) + "/alias"
	must(t, os.Symlink(dir, alias))
	must(t, os.Chmod(dir+"/a", 0o777))
	r := newRig(t, confinedMode, Config{
		Dir: dir + "/scratch", SecretsDir: dir + "/secrets", Mounts: []Mount{{Path: dir, Writable: true}, {Path: alias}},
		Hide: []string{alias + "/key", dir + "/a/data", dir + "/a/data/token", dir + "/later", "/etc/passwd"},
	})
	must(t, os.WriteFile(dir+"/later", []byte("text"), 0o644))
	for _, at := range []string{dir, alias} {
		r.holds(r.attempt(""), "cd "+at+` && test "$(grep -rls text .)" = ./open`, "test ! -e "+at+"/scratch/0",
			"! mv "+at+"/a "+at+"/moved", "! grep root /etc/passwd")
	}
}

func TestBadMountsAreRefused(t *testing.T) {
	dir := tree(t, "data/file", "")
	for _, name := range []string{"relative", "/", "/io/x", "/proc", dir + "/missing", dir + "/data/file"} {
		_, err := New(Config{Dir: t.TempDir(), Mounts: []Mount{{Path: name}}, Hide: []string{dir + "/data"}}, slog.New(slog.DiscardHandler))
		if err == nil || !strings.Contains(err.Error(), fmt.Sprintf("the mount %q", name)) {
			t.Errorf("mounting %s: %v", name, err)
		}
	}
}

func TestConfinedJobsCannotShareTmp(t *testing.T) {
	_, err := New(Config{Dir: t.TempDir(), Mounts: []Mount{{Path: "/tmp/", Writable: true}}}, slog.New(slog.DiscardHandler))
	if err == nil || !strings.Contains(err.Error(), "process ids") {
		t.Errorf("mounting /tmp: %v", err)
	}
}

func TestVariablesReachOnlyTheJob(t *testing.T) {
	inModes(t, allModes, Config{}, func(t *testing.T, r *rig) {
		// The loader complains once for each program that starts with this.
		a, value := r.attempt("echo ready"), "private-"+randomName(12)
		a.Spec.Env = batch.Env{{Name: "LD_PRELOAD", Value: "/no-such-library.so"}}
		if log := r.start(a).succeeds().output(); strings.Count(log, "no-such-library") > 1 {
			t.Errorf("LD_PRELOAD reached a wrapper:\n%s", log)
		}

		a = r.attempt("echo $TOKEN; sleep 120")
		a.Spec.Env = batch.Env{{Name: "TOKEN", Value: value}}
		j := r.start(a).await(value)
		if lines := commandLines(value); len(lines) > 0 {
			t.Errorf("the value shows in %q", lines)
		}
		close(j.abort)
		j.ends(batch.OutcomeCancelled, noCode)

		a = r.attempt("true")
		a.Spec.Env = batch.Env{{Name: "A", Value: "b\x00--share-net"}}
		r.start(a).ends(batch.OutcomeError, noCode)
	})
}

func TestBrokenBubblewrap(t *testing.T) {
	bin := tree(t, "bwrap", "#!/bin/sh\necho 'bwrap: No permissions to create a new namespace' >&2; exit 1\n")
	must(t, os.Chmod(bin+"/bwrap", 0o755))
	t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
	var log strings.Builder
	e, err := New(Config{Dir: t.TempDir()}, slog.New(slog.NewTextHandler(&log, nil)))
	must(t, err)
	defer e.Close()
	if e.Info().Caveats&lifecycle.NoSandbox == 0 || strings.Count(log.String(), "No permissions") != 1 {
		t.Errorf("the caveats are %q, and the server logged:\n%s", e.Info().Caveats.Notes(), log.String())
	}
	r := &rig{Executor: e, t: t}
	r.start(r.attempt("true")).ends(batch.OutcomeError, noCode).logs("No permissions")
	r.admin = true
	r.start(r.attempt("echo ran")).prints("ran\n")
}

func TestSandboxFailureIsNotTheJobs(t *testing.T) {
	dir := tree(t)
	r := newRig(t, confinedMode, Config{Mounts: []Mount{{Path: dir}}})
	must(t, os.Remove(dir))
	r.start(r.attempt("true")).ends(batch.OutcomeError, noCode).logs("the sandbox could not be set up")
}

func secretsFolder(t *testing.T) string {
	dir := tree(t, "db/password", "word", "db/sub/file", "deep", "ann/key.json", "key", "other/file", "")
	must(t, os.Symlink("password", dir+"/db/link"))
	must(t, os.Chmod(dir+"/db/password", 0o600))
	must(t, os.Chmod(dir+"/db", 0o700))
	return dir
}

func TestSecrets(t *testing.T) {
	inModes(t, allModes, Config{SecretsDir: secretsFolder(t)}, func(_ *testing.T, r *rig) {
		a := r.attempt(`cd ${SHEAF_SECRETS:-/secrets}; cat db/password db/link db/sub/file $GOOGLE_APPLICATION_CREDENTIALS; test ! -e other`)
		a.Granted.Secrets = []batch.Secret{{Name: "db"}, {Name: "ann", MountPath: batch.CredentialsPath}}
		r.start(a).prints("wordworddeepkey")
		if r.sandboxed() {
			r.holds(a, "! touch /secrets/db/new", "! touch /secrets/db/password", "test $GOOGLE_APPLICATION_CREDENTIALS = /gsa-key/key.json")
		}
		for _, name := range []string{"missing", "..", "db/sub"} {
			a.Granted.Secrets = []batch.Secret{{Name: name}}
			r.start(a).ends(batch.OutcomeError, noCode).logs(fmt.Sprintf("the secret %q does not exist", name))
		}
	})
}

func TestSecretMountPaths(t *testing.T) {
	host, name := tree(t, "file", "", "folder/file", ""), "sheaf-"+randomName(8)
	must(t, os.Symlink(host+"/nowhere", host+"/broken"))
	cfg := Config{SecretsDir: secretsFolder(t), Mounts: []Mount{{Path: host, Writable: true}}, Hide: []string{"/etc/group"}}
	inModes(t, sandboxModes, cfg, func(t *testing.T, r *rig) {
		for at, allowed := range map[string]bool{
			"/" + name + "/a": true, "/etc/" + name + "/a": true, "/var/run/" + name: true, "/tmp/" + name: !r.admin,
			host + "/new/a": r.admin, host + "/folder": r.admin, "/usr/lib/" + name: r.admin, "/usr/share": r.admin,
			host + "/file/a": false, host + "/broken/a": false, "/proc/1": false, "/dev/" + name: false, "/io/a": false,
		} {
			a := r.attempt("true")
			a.Granted.Secrets = []batch.Secret{{Name: "db", MountPath: at}}
			if allowed {
				r.holds(a, "grep word "+at+"/password", "grep root /etc/passwd", "cat "+host+"/file", fmt.Sprint(r.admin)+" || ! grep root /etc/group")
			} else {
				r.start(a).ends(batch.OutcomeError, noCode).logs("cannot be mounted at")
			}
		}
		for _, dir := range []string{"/", "/etc", "/var/run", "/tmp", "/usr/lib", "/dev"} {
			if exists(filepath.Join(dir, name)) || exists(host+"/new") || exists(host+"/nowhere") {
				t.Errorf("a mount point was made on the machine, in %s or %s", dir, host)
			}
		}
		a := r.attempt("true")
		a.Granted.Secrets = []batch.Secret{{Name: "db", MountPath: "/a"}, {Name: "ann", MountPath: "/a/b"}}
		r.start(a).ends(batch.OutcomeError, noCode).logs("inside another")
	})
}
