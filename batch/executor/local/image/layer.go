package image

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"
)

// The names by which a layer deletes what earlier layers wrote, from the OCI image specification.
const (
	whiteoutPrefix = ".wh."
	opaqueWhiteout = ".wh..wh..opq"
)

var errOutside = errors.New("it leads out of the image")

// applyLayer applies one tar archive to the tree.
//
// The library's mutate.Extract is no substitute. It goes from the last layer to the first and
// compares paths as text, so it misplaces what is written through a symbolic link, and breaks a hard
// link whose target a later layer changes.
func (t *tree) applyLayer(ctx context.Context, stream io.Reader) error {
	t.layer++
	archive := tar.NewReader(stream)
	for ctx.Err() == nil {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		err = t.applyEntry(header, archive)
		if err != nil {
			return fmt.Errorf("entry %.100q: %w", header.Name, err)
		}
	}
	return ctx.Err()
}

// splitEntryName returns an entry's folder and last part. As in tar, a leading slash is dropped.
func splitEntryName(name string) (folder, base string, err error) {
	if len(name) > maxPathBytes {
		return "", "", errTooDeep
	}
	name = path.Clean(strings.TrimLeft(name, "/"))
	if name == ".." || strings.HasPrefix(name, "../") {
		return "", "", errOutside
	}
	return path.Dir(name), path.Base(name), nil
}

func (t *tree) applyEntry(header *tar.Header, content io.Reader) error {
	if header.Typeflag == tar.TypeXGlobalHeader {
		return nil
	}
	folder, name, err := splitEntryName(header.Name)
	if err != nil {
		return err
	}
	if name == "." {
		t.top.modified = header.ModTime
		return nil
	}
	if strings.HasPrefix(name, whiteoutPrefix) {
		return t.applyWhiteout(folder, name)
	}
	parent, err := t.folder(folder, true)
	if err != nil {
		return err
	}
	switch header.Typeflag {
	case tar.TypeDir:
		made, err := t.makeFolder(parent, name)
		if err != nil {
			return err
		}
		made.modified = header.ModTime
		return nil
	case tar.TypeReg, tar.TypeGNUSparse, tar.TypeCont:
		mode := fileMode
		if header.Mode&0o111 != 0 {
			mode = programMode
		}
		return t.makeFile(parent, name, fileContent{content, header.Size, mode, header.ModTime})
	case tar.TypeSymlink:
		return t.makeSymlink(parent, name, header.Linkname, header.ModTime)
	case tar.TypeLink:
		return t.makeHardLink(parent, name, header.Linkname)
	case tar.TypeChar, tar.TypeBlock, tar.TypeFifo:
		_, err := t.add(parent, name, kindOmitted, 0)
		return err
	default:
		return fmt.Errorf("it has the unknown type %q", header.Typeflag)
	}
}

func (t *tree) applyWhiteout(folder, name string) error {
	err := t.budget.addEntry(0)
	if err != nil {
		return err
	}
	parent, err := t.folder(folder, false)
	if errors.Is(err, errNoFolder) {
		return nil // there is nothing to delete
	}
	if err != nil {
		return err
	}
	if name == opaqueWhiteout {
		return t.hideChildren(parent)
	}
	target := parent.children[strings.TrimPrefix(name, whiteoutPrefix)]
	if target == nil {
		return nil
	}
	return t.hide(target)
}

type fileContent struct {
	data     io.Reader
	size     int64
	mode     fs.FileMode
	modified time.Time
}

func (t *tree) makeFile(parent *node, name string, content fileContent) error {
	made, err := t.add(parent, name, kindFile, content.size)
	if err != nil {
		return err
	}
	file, err := t.root.OpenFile(made.path(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, content.mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content.data)
	err = errors.Join(err, file.Chmod(content.mode), file.Close())
	if err != nil {
		return err
	}
	return setModTime(t.root, made.path(), content.modified)
}

// makeSymlink keeps the target as it is. Inside the sandbox it can only lead to what the job sees.
func (t *tree) makeSymlink(parent *node, name, target string, modified time.Time) error {
	made, err := t.add(parent, name, kindSymlink, 0)
	if err != nil {
		return err
	}
	err = t.root.Symlink(target, made.path())
	if err != nil {
		return err
	}
	return setModTime(t.root, made.path(), modified)
}

func (t *tree) makeHardLink(parent *node, name, targetName string) error {
	folder, base, err := splitEntryName(targetName)
	if err != nil {
		return err
	}
	targetParent, err := t.folder(folder, false)
	if err != nil && !errors.Is(err, errNoFolder) {
		return err
	}
	var target *node
	if targetParent != nil {
		target = targetParent.children[base]
	}
	if target == nil || target.kind == kindFolder {
		return fmt.Errorf("it is a hard link to %.100q, which is not a file of the image", targetName)
	}
	if target == parent.children[name] {
		return t.budget.addEntry(0) // tar writes this for a file that it was given twice
	}
	made, err := t.add(parent, name, target.kind, 0)
	if err != nil || target.kind == kindOmitted {
		return err
	}
	made.bytes = target.bytes
	return t.root.Link(target.path(), made.path())
}
