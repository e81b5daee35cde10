//go:build linux || darwin

package local

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// networkFiles come from the machine even in an image, or its jobs could resolve no name. The
// image cache sees to it that each image has regular files there.
var networkFiles = []string{"/etc/resolv.conf", "/etc/hosts"}

// newImageView returns a view whose root is an image. What is added to it covers the image's files.
func newImageView(imageRoot string, confined bool) *view {
	v := &view{imageRoot: imageRoot, confined: confined}
	for _, name := range networkFiles {
		v.add(fromMachine, name, "--ro-bind-try", name)
	}
	return v
}

// trustedImageView is an administrator's view in an image. The programs are the image's alone, but
// the machine's data is there too, wherever it hides nothing of the image's.
func trustedImageView(imageRoot, home string, mounts []binding) *view {
	v := newImageView(imageRoot, false)
	show := func(name string) {
		if !v.showsMachineFolder(name) {
			v.add(fromMachine, name, "--dev-bind-try", name)
		}
	}
	show("/dev")
	show("/tmp")
	entries, _ := readDir("/") // If that fails, so does the trial job.
	for _, entry := range entries {
		name := "/" + entry.Name()
		info, err := os.Stat(name)
		isData := err == nil && info.IsDir() && !slices.Contains(systemFolders, name) && !slices.Contains(ownFolders, name)
		if isData && imageLacks(imageRoot, name) {
			show(name)
		}
	}
	if home != "" && imageLacks(imageRoot, home) {
		show(home)
	}
	for _, b := range mounts {
		show(b.at)
	}
	return v
}

// imageLacks reports whether an image has nothing at a path but, at most, a folder with dot files,
// such as the .bashrc that most images have in /root. A folder such as .local is no dot file.
func imageLacks(imageRoot, name string) bool {
	root, err := os.OpenRoot(imageRoot)
	if err != nil {
		return false
	}
	defer root.Close()
	entries, err := fs.ReadDir(root.FS(), strings.TrimPrefix(name, "/"))
	if err != nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	isContent := func(entry fs.DirEntry) bool { return entry.IsDir() || !strings.HasPrefix(entry.Name(), ".") }
	return !slices.ContainsFunc(entries, isContent)
}

// imageMounts returns what shows the image, read-only, around the view's other mounts.
//
// The image is not mounted whole, since that would leave no place for new mount points. Nor may
// bubblewrap make them by way of the image's links, which could lead anywhere on the machine. So
// each folder above a mount point is made in memory, and filled with the image's entries.
func (v *view) imageMounts() ([]mount, error) {
	var mountPoints []string
	for _, m := range v.mounts {
		if !slices.Contains(networkFiles, m.at) {
			mountPoints = append(mountPoints, m.at)
		}
	}
	var shown view
	err := shown.fillFromImage(v.imageRoot, "/", mountPoints)
	return shown.mounts, err
}

// fillFromImage adds the entries of one of the image's folders, which must have no link in its path.
func (v *view) fillFromImage(imageRoot, dir string, mountPoints []string) error {
	entries, err := os.ReadDir(filepath.Join(imageRoot, dir))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name := filepath.Join(dir, entry.Name())
		source := filepath.Join(imageRoot, name)
		isAboveMount := slices.ContainsFunc(mountPoints, func(at string) bool { return within(name, at) })
		switch {
		case slices.Contains(mountPoints, name):
			// The mount takes its place.
		case isAboveMount:
			v.add(fromSandbox, name, "--dir")
			if entry.IsDir() {
				err = v.fillFromImage(imageRoot, name, mountPoints)
			}
		case entry.Type()&fs.ModeSymlink != 0:
			var target string
			target, err = os.Readlink(source)
			v.add(fromSandbox, name, "--symlink", target)
		default:
			v.add(fromSandbox, name, "--ro-bind", source)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
