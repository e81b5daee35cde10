package image

import (
	"archive/tar"
	"bytes"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.com/sheaf/batch/executor/local/image/imagetest"
)

// unpackLayers returns the root of the tree, whose parent folder holds nothing else.
func unpackLayers(t *testing.T, layers ...[]file) (string, error) {
	root := filepath.Join(t.TempDir(), "root")
	tree, err := newTree(root, &budget{maxBytes: 1 << 30, maxEntries: 1000})
	check(t, err)
	defer tree.root.Close()
	for _, files := range layers {
		err := tree.applyLayer(t.Context(), bytes.NewReader(imagetest.Archive(t, files...)))
		if err != nil {
			return root, err
		}
	}
	_, err = tree.finish()
	return root, err
}

// parseLayers reads layers divided by "|", with the entries "folder/", "file=content",
// "symlink->target" and "hardlink=>target".
func parseLayers(text string) [][]file {
	var layers [][]file
	for layer := range strings.SplitSeq(text, "|") {
		var files []file
		for word := range strings.FieldsSeq(layer) {
			var f file
			switch {
			case strings.Contains(word, "->"):
				f.Path, f.Symlink, _ = strings.Cut(word, "->")
			case strings.Contains(word, "=>"):
				f.Path, f.HardLink, _ = strings.Cut(word, "=>")
			default:
				f.Path, f.Content, _ = strings.Cut(word, "=")
			}
			files = append(files, f)
		}
		layers = append(layers, files)
	}
	return layers
}

// list describes a tree as parseLayers reads it, less what every tree has.
func list(t *testing.T, root string) string {
	var words []string
	check(t, fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		check(t, err)
		switch {
		case entry.IsDir():
			words = append(words, name+"/")
		case entry.Type() == fs.ModeSymlink:
			target, err := os.Readlink(filepath.Join(root, name))
			check(t, err)
			words = append(words, name+"->"+target)
		default:
			content, err := os.ReadFile(filepath.Join(root, name))
			check(t, err)
			words = append(words, name+"="+string(content))
		}
		return nil
	}))
	for _, word := range []string{"./", "etc/", "etc/hosts=", "etc/resolv.conf="} {
		at := slices.Index(words, word)
		if at < 0 {
			t.Fatalf("%s is not among %q", word, words)
		}
		words = slices.Delete(words, at, at+1)
	}
	return strings.Join(words, " ")
}

func TestLayersAreAppliedInOrder(t *testing.T) {
	cases := []struct{ name, layers, want string }{
		{"names", "./ ./a=1 /b=2 c/../d=3", "a=1 b=2 d=3"},
		{"folders merge", "d/a=1 d/b=1 | d/ d/b=2", "d/ d/a=1 d/b=2"},
		{"kinds change", "a/x=1 b=1 | a=2 b/", "a=2 b/"},
		{"whiteout", "a=1 b=1 d/e/f=1 | .wh.a .wh.d .wh.none gone/.wh.x", "b=1"},
		{"whiteout spares its own layer", "d/old=1 | a=2 .wh.a d/new=2 .wh.d", "a=2 d/ d/new=2"},
		{"whiteout of dots", "d/a=1 | d/.wh.. d/.wh... d/.wh.", "d/ d/a=1"},
		{"back after a whiteout", "d/old=1 | .wh.d | d/new=3", "d/ d/new=3"},
		{"opaque first", "d/old=1 e=1 | d/.wh..wh..opq d/new=2", "d/ d/new=2 e=1"},
		{"opaque last", "d/s/old=1 d/t/x=1 | d/s/new=2 d/.wh..wh..opq", "d/ d/s/ d/s/new=2"},
		{"through a link", "usr/lib/a=1 lib->usr/lib | lib/b=2 lib/.wh.a", "lib->usr/lib usr/ usr/lib/ usr/lib/b=2"},
		{"through an absolute link", "run/ var/run->/run | var/run/a=2", "run/ run/a=2 var/ var/run->/run"},
		{"a folder replaces a link", "u/a=1 lib->u | lib/ lib/b=2", "lib/ lib/b=2 u/ u/a=1"},
		{"a file replaces a link", "a=1 b->a | b=2", "a=1 b=2"},
		{"a whiteout removes only the link", "u/a=1 lib->u | .wh.lib", "u/ u/a=1"},
		{"a hard link outlives its target", "a=1 b=>a c=>a | a=2 .wh.c", "a=2 b=1"},
		{"a hard link across layers", "u/a=1 lib->u | b=>lib/a b=>b", "b=1 lib->u u/ u/a=1"},
		{"mount points", "run/r=1 etc/resolv.conf->../run/r etc/hosts/x=1", "run/ run/r=1"},
		{"etc is a link", "u/passwd=1 etc->u", "etc/passwd->/u/passwd u/ u/passwd=1"},
		{"etc is a file", "etc=1", ""},
	}
	for _, test := range cases {
		t.Run(test.name, func(t *testing.T) {
			root, err := unpackLayers(t, parseLayers(test.layers)...)
			check(t, err)
			if got := list(t, root); got != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}

func TestNoEntryLeavesTheFolder(t *testing.T) {
	// OUT is a folder of the test's, next to the tree's parent. An empty cause means that the entry stays inside.
	cases := map[string]string{
		"../new=x":                          "leads out",
		"a/../../new=x":                     "leads out",
		"../.wh.root":                       "leads out",
		"a=>../../x":                        "leads out",
		"a=>OUT/kept":                       "not a file of the image",
		"l->OUT | a=>l/kept":                "not a file of the image",
		"a->b b->a a/x=1":                   "too many symbolic links",
		"a=1 a/x=1":                         "not a folder",
		strings.Repeat("a/", maxDepth+1):    "too long",
		"OUT/new=x":                         "",
		"l->OUT l/new=x l/kept=x":           "",
		"l->.. | l/new=x":                   "",
		"l->OUT/kept h=>l | l=x h=x":        "",
		"l->OUT | l/.wh.kept":               "",
		"l->OUT | l/.wh..wh..opq":           "",
		"etc->OUT":                          "",
		"etc/hosts->OUT/kept etc/a->OUT/no": "",
	}
	for layers, cause := range cases {
		outside := t.TempDir()
		kept := filepath.Join(outside, "kept")
		check(t, os.WriteFile(kept, []byte("kept"), 0o600))
		before, err := os.Stat(kept)
		check(t, err)

		root, err := unpackLayers(t, parseLayers(strings.ReplaceAll(layers, "OUT", outside))...)
		if (err == nil) != (cause == "") || err != nil && !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v, want %q", layers, err, cause)
		}
		for _, folder := range []string{outside, filepath.Dir(root)} {
			entries, err := os.ReadDir(folder)
			check(t, err)
			if len(entries) != 1 {
				t.Errorf("%s: a folder outside has %v", layers, entries)
			}
		}
		after, err := os.Stat(kept)
		check(t, err)
		links := after.Sys().(*syscall.Stat_t).Nlink
		if after.Mode() != before.Mode() || !after.ModTime().Equal(before.ModTime()) || after.Size() != 4 || links != 1 {
			t.Errorf("%s: the file outside changed", layers)
		}
	}
}

func TestModesTimesAndSpecialFiles(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o077))
	day := func(n int) time.Time { return time.Date(2020, 1, n, 0, 0, 0, 0, time.UTC) }
	root, err := unpackLayers(t, []file{
		{Path: "d/", Mode: 0o2500, ModTime: day(1)},
		{Path: "d/program", Mode: 0o6700, ModTime: day(2)},
		{Path: "d/secret", Mode: 0o200, ModTime: day(3)},
		{Path: "d/link", Symlink: "secret", ModTime: day(4)},
		{Path: "d/same", HardLink: "d/program"},
		{Path: "tmp/", Mode: 0o1777, ModTime: day(5)},
		{Path: "device", Type: tar.TypeChar},
		{Path: "device2", HardLink: "device"},
		{Path: "pipe", Type: tar.TypeFifo},
	}, []file{{Path: "d/implied/later", Mode: 0o666, ModTime: day(6)}})
	check(t, err)

	stat := func(name string) fs.FileInfo {
		info, err := os.Lstat(filepath.Join(root, name))
		check(t, err)
		return info
	}
	modes := map[string]string{".": "drwxr-xr-x", "d": "drwxr-xr-x", "d/implied": "drwxr-xr-x", "tmp": "drwxr-xr-x",
		"d/program": "-rwxr-xr-x", "d/secret": "-rw-r--r--", "d/implied/later": "-rw-r--r--", "etc/hosts": "-rw-r--r--"}
	for name, want := range modes {
		if got := stat(name).Mode().String(); got != want {
			t.Errorf("%s has the mode %s, want %s", name, got, want)
		}
	}
	for i, name := range []string{"d", "d/program", "d/secret", "d/link", "tmp", "d/implied/later"} {
		if got := stat(name).ModTime(); !got.Equal(day(i + 1)) {
			t.Errorf("%s has the time %v", name, got)
		}
	}
	if !os.SameFile(stat("d/program"), stat("d/same")) {
		t.Error("the hard link is a copy")
	}
	for _, name := range []string{"device", "device2", "pipe"} {
		if exists(t, filepath.Join(root, name)) {
			t.Errorf("%s was made", name)
		}
	}
}

func TestProgramsRunFromAPulledImage(t *testing.T) {
	pushed := newRegistry(t).Push("shell:1", nil, imagetest.Programs(t, "sh")...)
	image := get(t, open(t, testConfig(t)), pushed.Name, asUser)
	command := exec.Command("/bin/sh", "-c", "echo /bin/*")
	command.Dir = "/"
	nobody := &syscall.Credential{Uid: 65534, Gid: 65534}
	command.SysProcAttr = &syscall.SysProcAttr{Chroot: image.Root, Credential: nobody}
	output, err := command.CombinedOutput()
	if errors.Is(err, syscall.EPERM) {
		t.Skip("only root may change its root folder and its user")
	}
	if string(output) != "/bin/sh\n" {
		t.Errorf("got %q: %v", output, err)
	}
}
