package image

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"
)

const (
	maxSymlinks  = 40 // as in Linux
	maxDepth     = 256
	maxPathBytes = 4096
)

// Jobs may run as another user, who must be able to read everything and change nothing.
const (
	folderMode  fs.FileMode = 0o755
	programMode fs.FileMode = 0o755
	fileMode    fs.FileMode = 0o644
)

var (
	errNoFolder    = errors.New("its path leads through something that is not a folder")
	errSymlinkLoop = errors.New("its path has too many symbolic links")
	errTooDeep     = errors.New("its path is too long")
)

type kind uint8

const (
	kindFolder kind = iota
	kindFile
	kindSymlink
	kindOmitted // a device or a pipe, which is not on disk
)

// node is an entry of the tree.
type node struct {
	name   string
	parent *node // nil for the top
	kind   kind
	// layer is the last layer that wrote the entry or anything below it.
	layer int
	// bytes is the space that it takes. Hard links to one file share the pointer.
	bytes *int64

	// These are for folders.
	children map[string]*node
	modified time.Time // applied at the end, since each change to the folder resets it
	opaqueIn int       // the last layer that hid what earlier layers had put in it
}

// path has no symbolic link on the way to its last part.
func (n *node) path() string {
	if n.parent == nil {
		return "."
	}
	return path.Join(n.parent.path(), n.name)
}

func (n *node) depth() int {
	if n.parent == nil {
		return 0
	}
	return n.parent.depth() + 1
}

// tree is a root file system that is being built. It mirrors the folder in memory, where it resolves
// paths as a job will: a symbolic link starts from the image's top and cannot climb above it. Every
// change also goes through os.Root, which would refuse a path that led outside.
type tree struct {
	root   *os.Root
	top    *node
	layer  int // the one being applied, counted from 1
	budget *budget
}

func newTree(folder string, budget *budget) (*tree, error) {
	err := os.Mkdir(folder, folderMode)
	if err != nil {
		return nil, err
	}
	err = os.Chmod(folder, folderMode)
	if err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(folder)
	if err != nil {
		return nil, err
	}
	top := &node{children: map[string]*node{}, bytes: new(diskBytes(0))}
	return &tree{root: root, top: top, budget: budget}, nil
}

// folder returns the folder at name, following symbolic links. With create, it makes missing ones.
func (t *tree) folder(name string, create bool) (*node, error) {
	current := t.top
	parts := strings.Split(name, "/")
	symlinks := 0
	for len(parts) > 0 {
		part := parts[0]
		parts = parts[1:]
		child := current.children[part]
		switch {
		case part == "" || part == ".":
		case part == "..":
			if current.parent != nil {
				current = current.parent
			}
		case child == nil && create:
			made, err := t.makeFolder(current, part)
			if err != nil {
				return nil, err
			}
			current = made
		case child != nil && child.kind == kindFolder:
			current = child
		case child != nil && child.kind == kindSymlink:
			symlinks++
			if symlinks > maxSymlinks {
				return nil, errSymlinkLoop
			}
			target, err := t.root.Readlink(child.path())
			if err != nil {
				return nil, err
			}
			if path.IsAbs(target) {
				current = t.top
			}
			parts = append(strings.Split(target, "/"), parts...)
		default:
			return nil, errNoFolder
		}
	}
	return current, nil
}

// add removes whatever has the name, and returns the node that the caller is to create on disk.
// Nothing is overwritten in place, since that would also change a file's other hard links.
func (t *tree) add(parent *node, name string, kind kind, size int64) (*node, error) {
	if parent.depth() >= maxDepth {
		return nil, errTooDeep
	}
	err := t.budget.addEntry(size)
	if err != nil {
		return nil, err
	}
	if old := parent.children[name]; old != nil {
		err := t.remove(old)
		if err != nil {
			return nil, err
		}
	}
	// The name is cloned so that it does not keep the whole path in memory.
	added := &node{name: strings.Clone(name), parent: parent, kind: kind, bytes: new(diskBytes(size))}
	parent.children[added.name] = added
	t.markWritten(added)
	return added, nil
}

func (t *tree) markWritten(n *node) {
	for ; n != nil && n.layer != t.layer; n = n.parent {
		n.layer = t.layer
	}
}

func (t *tree) remove(n *node) error {
	delete(n.parent.children, n.name)
	return t.root.RemoveAll(n.path())
}

// makeFolder keeps a folder that is already there, and replaces anything else.
func (t *tree) makeFolder(parent *node, name string) (*node, error) {
	if old := parent.children[name]; old != nil && old.kind == kindFolder {
		t.markWritten(old)
		return old, t.budget.addEntry(0)
	}
	made, err := t.add(parent, name, kindFolder, 0)
	if err != nil {
		return nil, err
	}
	made.children = map[string]*node{}
	err = t.root.Mkdir(made.path(), folderMode)
	if err != nil {
		return nil, err
	}
	return made, t.root.Chmod(made.path(), folderMode) // whatever the umask is
}

// hide removes what earlier layers put at n. What this layer wrote stays, wherever in the archive it came.
func (t *tree) hide(n *node) error {
	if n.layer != t.layer {
		return t.remove(n)
	}
	return t.hideChildren(n)
}

func (t *tree) hideChildren(n *node) error {
	if n.opaqueIn == t.layer {
		return nil
	}
	n.opaqueIn = t.layer
	for _, child := range n.children {
		err := t.hide(child)
		if err != nil {
			return err
		}
	}
	return nil
}

// finish completes the tree, and returns the bytes that it takes up.
func (t *tree) finish() (int64, error) {
	err := t.makeMountPoints()
	if err != nil {
		return 0, err
	}
	return t.finishNode(t.top)
}

func (t *tree) finishNode(n *node) (int64, error) {
	total := *n.bytes
	*n.bytes = 0 // so that another hard link does not count it again
	for _, child := range n.children {
		size, err := t.finishNode(child)
		if err != nil {
			return 0, err
		}
		total += size
	}
	if n.modified.IsZero() {
		return total, nil
	}
	return total, setModTime(t.root, n.path(), n.modified)
}

// makeMountPoints makes /etc a real folder with regular files that the sandbox can mount over.
func (t *tree) makeMountPoints() error {
	var linked *node
	if old := t.top.children["etc"]; old != nil && old.kind == kindSymlink {
		linked, _ = t.folder("etc", false) // a link that leads nowhere has nothing to keep
	}
	etc, err := t.makeFolder(t.top, "etc")
	if err != nil {
		return err
	}
	if linked != nil {
		for name, child := range linked.children {
			err := t.makeSymlink(etc, name, "/"+child.path(), time.Now())
			if err != nil {
				return err
			}
		}
	}
	for _, name := range []string{"resolv.conf", "hosts"} {
		if old := etc.children[name]; old != nil && old.kind == kindFile {
			continue
		}
		err := t.makeFile(etc, name, fileContent{strings.NewReader(""), 0, fileMode, time.Now()})
		if err != nil {
			return err
		}
	}
	return nil
}
