//go:build unix

package transfer

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"example.com/sheaf/batch/executor/transfer/transfertest"
)

type files = transfertest.Files

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want one with %q", err, text)
	}
}

// newCopier makes a scratch directory that has a file, "outside", next to it.
func newCopier(t *testing.T, cfg Config) *Copier {
	t.Helper()
	cfg.Scratch = filepath.Join(t.TempDir(), "scratch")
	must(t, os.Mkdir(cfg.Scratch, 0o700))
	must(t, os.WriteFile(cfg.Scratch+"/../outside", []byte("private"), 0o600))
	c, err := Open(cfg)
	must(t, err)
	t.Cleanup(func() { must(t, c.Close()) })
	return c
}

func one(from, to string) []Copy { return []Copy{{From: from, To: to}} }

func (c *Copier) copyIn(t *testing.T, inputs []Copy) error {
	c.cfg.Plan.Inputs = inputs
	return c.Inputs(t.Context())
}

func (c *Copier) copyOut(t *testing.T, outputs []Copy) error {
	c.cfg.Plan.Outputs = outputs
	_, err := c.Outputs(t.Context(), true, nil)
	return err
}

// run runs a script in the scratch directory.
func (c *Copier) run(t *testing.T, script string) string {
	t.Helper()
	command := exec.Command("sh", "-ec", script)
	command.Dir = c.cfg.Scratch
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return string(output)
}

func TestRoundTrip(t *testing.T) {
	text, tool := transfertest.File{Content: "text"}, transfertest.File{Content: "tool", Executable: true}
	store := files{"in/a": text, "in/sub/b": tool, "input": text}
	c := newCopier(t, Config{Files: store})
	must(t, c.copyIn(t, []Copy{
		{From: "batch://./in//", To: "/io/x/y"}, {From: "batch://in/sub/b", To: "z"}, {From: "batch://in/sub/b", To: "./z"},
	}))
	clear(store)
	must(t, c.copyOut(t, []Copy{{From: "/io", To: "batch://all/"}, {From: "x/y/a", To: "batch://one//./file"}}))
	if want := (files{"all/x/y/a": text, "all/x/y/sub/b": tool, "all/z": tool, "one/file": text}); !maps.Equal(store, want) {
		t.Errorf("got %v, want %v", store, want)
	}
	wantError(t, c.copyOut(t, one("z", "batch://.")), "needs a file name")
}

func TestATargetWithASlashIsAFolder(t *testing.T) {
	a, b := transfertest.File{Content: "a"}, transfertest.File{Content: "b"}
	store := files{"in/a": a, "b": b}
	c := newCopier(t, Config{Files: store})
	must(t, c.copyIn(t, append(one("batch://in/a", "data/"), one("batch://b", "./")...)))
	clear(store)
	must(t, c.copyOut(t, append(one("data/a", "batch://results/"), one("b", "batch://results/")...)))
	if want := (files{"results/a": a, "results/b": b}); !maps.Equal(store, want) {
		t.Errorf("got %v, want %v", store, want)
	}
}

func TestInputsStayInScratch(t *testing.T) {
	c := newCopier(t, Config{Files: files{"a": {}, "bad/../../outside": {}}})
	must(t, os.Symlink("..", c.cfg.Scratch+"/up"))
	for _, bad := range [][3]string{
		{"batch://bad", "in", "leads out"}, {"batch://a", "../outside", `".."`}, {"batch://x/../a", "a", `".."`},
		{"batch://a", "/iox", "not under /io"}, {"file:///a", "a", "want gs://"},
		{"batch://missing", "a", "no such file or folder"},
	} {
		wantError(t, c.copyIn(t, append(one(bad[0], bad[1]), one("batch://a", "later")...)), bad[2])
	}
	wantError(t, c.copyIn(t, one("batch://a", "up/outside")), "up")
	if outside, _ := os.ReadFile(c.cfg.Scratch + "/../outside"); string(outside) != "private" {
		t.Error("a file outside was written")
	}
	if _, err := os.Stat(c.cfg.Scratch + "/later"); err == nil {
		t.Error("an input was copied after one had failed")
	}
}

func TestOutputLinks(t *testing.T) {
	store := files{}
	c := newCopier(t, Config{Files: store})
	dir := c.cfg.Scratch
	must(t, os.MkdirAll(dir+"/data/sub", 0o755))
	must(t, os.WriteFile(dir+"/data/file", []byte("text"), 0o644))
	must(t, syscall.Mkfifo(dir+"/fifo", 0o644))
	must(t, os.Symlink("data/sub", dir+"/shortcut"))
	must(t, os.Mkdir(dir+"/out", 0o755))
	for target, problem := range map[string]string{
		"../data/file": "", "/io/data/file": "", dir + "/data/file": "", "../shortcut/../file": "", "/io/data": "",
		"../../outside": "leads out", "/io/../outside": "leads out", filepath.Dir(dir) + "/outside": "leads out", "/dev/zero": "leads out",
		"../fifo": "neither a regular file", "link": "loop", ".": "folder that holds it", "nothing": "no file or folder",
	} {
		must(t, os.Symlink(target, dir+"/out/link"))
		clear(store)
		c.cfg.Plan.ContentOnly = true
		err := c.copyOut(t, one("out", "batch://out"))
		if problem != "" {
			wantError(t, err, problem)
		} else if err != nil || store["out/link"].Content+store["out/link/file"].Content != "text" {
			t.Errorf("a link to %s gave %v, %v", target, store, err)
		}
		if problem != "" && len(store) > 0 {
			t.Errorf("a link to %s gave %v", target, store)
		}

		// Otherwise such a link stays a link, and what it leads to is never read.
		c.cfg.Plan.ContentOnly = false
		err = c.copyOut(t, one("out", "batch://out"))
		if err != nil && c.scratch.isTemporary(target) {
			wantError(t, err, "does not outlast the job")
		} else if want := (files{"out/link": {Link: target}}); problem != "" && target != "../fifo" && !maps.Equal(store, want) {
			t.Errorf("a link to %s gave %v", target, store)
		}
		must(t, os.Remove(dir+"/out/link"))
	}
}

func TestScratchReplacedByALink(t *testing.T) {
	c := newCopier(t, Config{Files: files{}})
	must(t, os.Remove(c.cfg.Scratch))
	must(t, os.Symlink(".", c.cfg.Scratch))
	wantError(t, c.copyOut(t, one("outside", "batch://got")), "no file or folder")
}
