//go:build linux || darwin

package local

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor/local/private"
)

// systemFolders is what every non-administrator's job sees, read-only.
var systemFolders = []string{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt"}

// ownFolders are the sandbox's to fill, and closed to mounts and secrets.
var ownFolders = []string{batch.ScratchPath, ownDirPath, "/proc", "/dev"}

// view is the file system that a job sees. It holds nothing that is one job's own, and nothing in memory that a job
// could write to: for those it has empty folders, on which each job's init mounts what belongs there.
type view struct {
	confined bool
	// imageRoot is the folder of the job's unpacked image, or "" if it runs on the machine.
	imageRoot string
	mounts    []mount
	// readOnlyDirs lists the folders, made in memory, that turn read-only once all is mounted.
	readOnlyDirs []string
	// files has the content of each file that is made in memory. Bubblewrap reads them from its descriptors, in order.
	files [][]byte
	// covered lists the hidden paths that have a cover, as they are on the machine.
	covered []string
}

type mount struct {
	at   string
	kind mountKind
	// options is one of bubblewrap's options with its arguments, of which the last is a path in the view.
	options []string
}

type mountKind int

const (
	fromSandbox mountKind = iota // what Sheaf itself adds, such as scratch and secrets
	fromMachine                  // a folder or link that shows the machine's own files
	fromConfig                   // one of Config.Mounts, or a cover on a hidden path
)

func (v *view) add(kind mountKind, at string, options ...string) {
	v.mounts = append(v.mounts, mount{at: at, kind: kind, options: append(options, at)})
}

// addProc shows the machine's processes, unless the job has process ids of its own.
func (v *view) addProc() {
	if v.confined {
		v.add(fromSandbox, "/proc", "--dir")
	} else {
		v.add(fromSandbox, "/proc", "--proc")
	}
}

// machinePaths lists the files and folders of the machine that the view shows or covers.
func (v *view) machinePaths() []string {
	paths := slices.Clone(v.covered)
	for _, m := range v.mounts {
		if strings.Contains(m.options[0], "-bind") {
			paths = append(paths, m.options[1])
		}
	}
	return paths
}

// mirror shows a file or folder of the machine at its own path, and a link as a link.
func (v *view) mirror(name string, mode fs.FileMode) {
	switch {
	case mode&fs.ModeSymlink != 0:
		if target, err := os.Readlink(name); err == nil {
			v.add(fromMachine, name, "--symlink", target)
		}
	case v.confined:
		v.add(fromMachine, name, "--ro-bind-try", name)
	default:
		v.add(fromMachine, name, "--dev-bind-try", name)
	}
}

// machineView is an administrator's. The root is rebuilt entry by entry, since binding it whole
// would leave no place for /io but the machine's own disk.
func machineView() *view {
	v := &view{}
	entries, _ := readDir("/") // If that fails, so does the trial job.
	for _, entry := range entries {
		if name := "/" + entry.Name(); name == "/dev" || !slices.Contains(ownFolders, name) {
			v.mirror(name, entry.Type())
		}
	}
	return v
}

// inSystemFolder reports whether a path is in one of the machine's system folders, in a confined
// view. That holds even if this machine lacks the folder.
func (v *view) inSystemFolder(name string) bool {
	return v.confined && v.imageRoot == "" && withinAny(systemFolders, name)
}

// showsMachineFolder reports whether the job sees the machine's own folder at a path.
func (v *view) showsMachineFolder(dir string) bool {
	return slices.ContainsFunc(v.mounts, func(m mount) bool { return m.kind == fromMachine && within(m.at, dir) })
}

// options lists the view for bubblewrap, outer mounts first. root is the folder to build it in.
func (v *view) options(root string) []string {
	slices.SortStableFunc(v.mounts, func(a, b mount) int { return strings.Compare(a.at, b.at) })
	var options []string
	for _, m := range v.mounts {
		last := len(m.options) - 1
		options = append(options, m.options[:last]...)
		options = append(options, filepath.Join(root, m.options[last]))
	}
	// A write to a folder that exists only in memory should fail, not vanish.
	for _, dir := range append(v.readOnlyDirs, "/") {
		options = append(options, "--remount-ro", filepath.Join(root, dir))
	}
	return options
}

// confinement is the part of the config that shapes a non-administrator's view.
type confinement struct {
	network bool
	mounts  []binding
	hidden  []string
}

// binding shows source, a path with no links in it, at another path or the same.
type binding struct {
	source, at string
	writable   bool
}

func newConfinement(cfg Config) (*confinement, error) {
	c := &confinement{network: cfg.Network}
	for _, name := range append([]string{cfg.Dir, cfg.SecretsDir}, cfg.Hide...) {
		if name != "" {
			name, err := filepath.Abs(name)
			if err != nil {
				return nil, err
			}
			existing, rest := splitExisting(name)
			c.hidden = append(c.hidden, filepath.Join(existing, rest))
		}
	}
	slices.Sort(c.hidden)
	for _, m := range cfg.Mounts {
		at := filepath.Clean(m.Path)
		if !filepath.IsAbs(at) || at == "/" || withinAny(ownFolders, at) {
			return nil, fmt.Errorf("the mount %q must be an absolute path other than /, and outside %s",
				m.Path, strings.Join(ownFolders, ", "))
		}
		source, err := filepath.EvalSymlinks(at)
		if err != nil {
			return nil, fmt.Errorf("the mount %q: %w", m.Path, err)
		}
		if withinAny(c.hidden, source) {
			return nil, fmt.Errorf("the mount %q is among the server's own files, which jobs may not see", m.Path)
		}
		if m.Writable && at == "/tmp" {
			return nil, fmt.Errorf("the mount %q cannot be writable: confined jobs have the same process ids, "+
				"so they would use each other's files such as /tmp/work.$$; mount a folder within it", m.Path)
		}
		c.mounts = append(c.mounts, binding{source: source, at: at, writable: m.Writable})
	}
	return c, nil
}

// view is built for each job, because a hidden path may have appeared since the last. imageRoot
// is "" for a job that runs on the machine.
func (c *confinement) view(imageRoot string, accountFiles private.Paths) *view {
	v := &view{confined: true}
	var shown []binding
	if imageRoot == "" {
		shown = c.showSystem(v)
	} else {
		v = newImageView(imageRoot, true)
	}
	v.add(fromSandbox, "/dev", "--dev")
	v.readOnlyDirs = append(v.readOnlyDirs, "/dev")
	v.add(fromSandbox, "/tmp", "--dir")
	for _, b := range c.mounts {
		v.openParents(b.at)
		if b.writable {
			v.add(fromConfig, b.at, "--bind", b.source)
		} else {
			v.add(fromConfig, b.at, "--ro-bind", b.source)
		}
	}
	shown = append(shown, c.mounts...)
	shown = append(shown, v.showAgain(accountFiles.Shown, shown)...)
	hidden := slices.Concat(c.hidden, accountFiles.Hidden)
	slices.Sort(hidden)
	for _, b := range shown {
		v.cover(hidden, b)
	}
	c.pinParents(v)
	return v
}

// showSystem adds the machine's system folders to a view, and returns them.
func (c *confinement) showSystem(v *view) (shown []binding) {
	for _, name := range systemFolders {
		if info, err := os.Lstat(name); err == nil {
			v.mirror(name, info.Mode())
			shown = append(shown, binding{source: name, at: name})
		}
	}
	if c.network {
		// systemd makes this file a link into /run, which the job would not see.
		if file, err := filepath.EvalSymlinks("/etc/resolv.conf"); err == nil && !withinAny(systemFolders, file) {
			v.openParents(file)
			v.mirror(file, 0)
		}
	}
	return shown
}

// openParents makes the folders above a mount, which bubblewrap would close to the user nobody.
func (v *view) openParents(at string) {
	if dir := filepath.Dir(at); dir != "/" && !v.inSystemFolder(dir) {
		v.mounts = append(v.mounts, mount{at: at, kind: fromSandbox, options: []string{"--dir", dir}})
	}
}

// cover puts something empty over each hidden path that b would show. The paths must be sorted.
func (v *view) cover(hidden []string, b binding) {
	var covered []string
	for _, name := range hidden {
		if !within(b.source, name) || withinAny(covered, name) {
			continue
		}
		info, err := os.Lstat(name)
		if err != nil {
			continue
		}
		covered = append(covered, name)
		v.covered = append(v.covered, name)
		at := b.pathOf(name)
		if info.IsDir() {
			v.add(fromConfig, at, "--tmpfs")
			v.readOnlyDirs = append(v.readOnlyDirs, at)
		} else {
			v.add(fromConfig, at, "--ro-bind", os.DevNull)
		}
	}
}

// pinParents makes a mount point of each folder between a writable mount and what is mounted within it.
// Otherwise one job could rename such a folder, and the next would find a hidden path uncovered.
func (c *confinement) pinParents(v *view) {
	for _, m := range v.mounts {
		if m.kind != fromConfig {
			continue
		}
		for dir := filepath.Dir(m.at); dir != "/"; dir = filepath.Dir(dir) {
			nearest := c.nearestMountAbove(dir)
			if nearest.writable && !slices.ContainsFunc(v.mounts, func(m mount) bool { return m.at == dir }) {
				v.add(fromConfig, dir, "--bind", filepath.Join(nearest.source, strings.TrimPrefix(dir, nearest.at)))
			}
		}
	}
}

// nearestMountAbove returns the innermost configured mount that holds dir, or else a zero binding.
func (c *confinement) nearestMountAbove(dir string) binding {
	var nearest binding
	for _, b := range c.mounts {
		if within(b.at, dir) && len(b.at) >= len(nearest.at) {
			nearest = b
		}
	}
	return nearest
}

// splitExisting returns the longest part of an absolute path that exists, with its links
// resolved, and the rest.
func splitExisting(name string) (existing, rest string) {
	for {
		resolved, err := filepath.EvalSymlinks(name)
		if err == nil || name == "/" {
			return cmp.Or(resolved, name), rest
		}
		rest = filepath.Join(filepath.Base(name), rest)
		name = filepath.Dir(name)
	}
}

func withinAny(folders []string, name string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return within(folder, name) })
}
