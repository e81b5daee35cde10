package local

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor/local/image/imagetest"
	"example.com/sheaf/batch/executor/script"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/validate"
)

func newRegistry(t *testing.T) *imagetest.Registry {
	imagetest.UseLogins(t)
	return imagetest.NewRegistry(t)
}

// pushTools stores an image with bash, a few of this machine's programs, and more files.
func pushTools(t *testing.T, registry *imagetest.Registry, env []string, more ...imagetest.File) imagetest.Pushed {
	programs := imagetest.Programs(t, "sh", "bash", "cat", "env", "id", "touch")
	return registry.Push("tools:1", env, slices.Concat(programs, more)...)
}

func (r *rig) inImage(name, script string) testAttempt {
	a := r.attempt(script)
	a.Spec.Image = name
	return a
}

func TestAJobRunsInItsImage(t *testing.T) {
	registry, data, home := newRegistry(t), tree(t, "file", "data"), tree(t)
	t.Setenv("HOME", home)
	tools := pushTools(t, registry, []string{"PATH=/opt/tool/bin:/bin", "FROM_IMAGE=yes", "REPLACED=image", "HOME=/root"},
		imagetest.File{Path: "opt/tool/bin/tool", Content: "#!/bin/sh\necho 2.7\n", Mode: 0o700},
		imagetest.File{Path: "root/.cache/model"},
		imagetest.File{Path: "etc/release", Content: "image"})
	cfg := Config{AllowAddresses: imagetest.Loopback, Mounts: []Mount{{Path: data}}, SecretsDir: secretsFolder(t)}

	inModes(t, sandboxModes, cfg, func(t *testing.T, r *rig) {
		j := r.start(r.inImage(tools.Name, "tool"))
		j.prints("2.7\n")
		if j.result.ImageDigest != tools.Digest || j.result.Caveats != 0 {
			t.Errorf("the result is %+v, want the digest %s", j.result, tools.Digest)
		}

		userOnMachine := strings.TrimSpace(r.start(r.attempt("id -u")).succeeds().output())
		a := r.inImage(tools.Name, "")
		a.Spec.Env = batch.Env{{Name: "REPLACED", Value: "spec"}}
		a.Granted.Secrets = []batch.Secret{{Name: "db", MountPath: "/etc/db"}}
		r.holds(a,
			"test $FROM_IMAGE = yes -a $REPLACED = spec -a $PWD = /io",
			"test $(cat /etc/release) = image -a ! -e /etc/passwd -a ! -e /usr/bin/env",
			"test $(id -u) = "+userOnMachine,
			"test $(cat /etc/db/password) = word -a $(cat "+data+"/file) = data -a -s /etc/hosts",
			"touch out ~/file $TMPDIR/file && test -w /tmp -a -w /dev/null -a -e /proc/self",
			"test $HOME != "+home+" -a -e /root/.cache/model",
			fmt.Sprintf("%t || test -d %s", !r.admin, home),
			"! touch /new && ! touch /bin/new && ! touch /etc/new && ! echo changed >/etc/release")

		r.start(r.inImage(tools.Name, "#!/bin/cat\ntext")).prints("#!/bin/cat\ntext")
		r.start(r.inImage(tools.Name, "cat missing | cat; echo went on")).ends(batch.OutcomeExited, 1)
		a = r.argv("ls")
		a.Spec.Image = tools.Name
		r.start(a).ends(batch.OutcomeExited, 127)
	})
}

func TestMountPointsDoNotFollowAnImagesLinks(t *testing.T) {
	registry, machine := newRegistry(t), tree(t)
	// While it builds a sandbox, bubblewrap has the machine's files under /oldroot.
	tools := pushTools(t, registry, nil,
		imagetest.File{Path: "secrets", Symlink: "/oldroot" + machine},
		imagetest.File{Path: "opt/link", Symlink: machine},
		imagetest.File{Path: "io", Symlink: "/oldroot" + machine + "/io"})
	inModes(t, sandboxModes, Config{AllowAddresses: imagetest.Loopback, SecretsDir: secretsFolder(t)}, func(t *testing.T, r *rig) {
		a := r.inImage(tools.Name, "cat /secrets/db/password /opt/link/key/key.json; touch /io/file")
		a.Granted.Secrets = []batch.Secret{{Name: "db"}, {Name: "ann", MountPath: "/opt/link/key"}}
		r.start(a).prints("wordkey")
		if made, _ := os.ReadDir(machine); len(made) > 0 {
			t.Errorf("the machine now has %v", made)
		}
	})
}

func TestAnImageWithoutBashUsesItsShell(t *testing.T) {
	registry := newRegistry(t)
	files := append(imagetest.Programs(t, "dash", "cat"), imagetest.File{Path: "bin/sh", Symlink: "dash"})
	small := registry.Push("small:1", nil, files...)
	r := newRig(t, adminMode, Config{})
	r.start(r.inImage(small.Name, "echo 'a|b' || true; false; echo went on")).ends(batch.OutcomeExited, 1).logs("a|b")

	var log strings.Builder
	explainer := script.NewExplainer(&log)
	a := r.inImage(small.Name, "echo started; cat missing | cat")
	a.Log = explainer
	result := explainer.Explain(a.Spec.Command, r.Run(t.Context(), a.Attempt, a.IO))
	if exec.Command("dash", "-c", "set -o pipefail").Run() == nil { // Debian's has it from Debian 13 on
		if result.State() != batch.Failed {
			t.Errorf("the result is %+v, and the log:\n%s", result, &log)
		}
	} else if result.State() != batch.Errored || !strings.Contains(result.Message, "lacks pipefail") || strings.Contains(log.String(), "started") {
		t.Errorf("the result is %+v, and the log:\n%s", result, &log)
	}
}

func TestAFailedPullIsAnError(t *testing.T) {
	registry := newRegistry(t)
	tools := pushTools(t, registry, nil)
	r := newRig(t, adminMode, Config{})
	r.start(r.inImage(registry.Host+"/missing:1", "echo ran")).ends(batch.OutcomeError, noCode).logs("missing:1")

	r = newRig(t, confinedMode, Config{})
	r.start(r.inImage(tools.Name, "echo ran")).ends(batch.OutcomeError, noCode).logs("callbacks.allow")
}

func TestAPullIsShownAndCanBeCancelled(t *testing.T) {
	registry := newRegistry(t)
	tools := pushTools(t, registry, nil)
	_, release := registry.Hold()
	defer release()
	r := newRig(t, adminMode, Config{})
	shown := make(chan string, 2)
	a := r.inImage(tools.Name, "echo ran")
	a.Pulling = func(image string) { shown <- image }

	j := r.start(a)
	if got := <-shown; got != tools.Name {
		t.Errorf("the job waits for %q", got)
	}
	j.cancel()
	j.ends(batch.OutcomeCancelled, noCode)
	if got := <-shown; got != "" {
		t.Errorf("the job still waits for %q", got)
	}
}

func TestHostImages(t *testing.T) {
	registry := newRegistry(t)
	r := newRig(t, bareMode, Config{HostImages: []string{registry.Host + "/lab/*", registry.Host + "/python:3.11"}})
	for name, runs := range map[string]bool{"lab/a/b:1": true, "python:3.11": true, "python:3.110": false, "python:3x11": false} {
		a := r.inImage(registry.Host+"/"+name, "echo ran")
		var faults validate.Faults
		r.Refuse(a.Spec, true, &faults)
		refusal := fmt.Sprint(faults)
		if strings.Contains(refusal, "executor.host_images") == runs {
			t.Errorf("%s: the refusal is %s", name, refusal)
		}
		if !runs { // as for a job that was stored before
			r.start(a).ends(batch.OutcomeError, noCode).logs("executor.host_images")
		} else if j := r.start(a).succeeds(); j.result.Caveats != lifecycle.ImageNotUsed || j.result.ImageDigest != "" {
			t.Errorf("%s: the result is %+v", name, j.result)
		}
	}
	if registry.Requests() > 0 {
		t.Errorf("the registry had %d requests", registry.Requests())
	}
}
