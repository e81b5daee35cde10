package transfer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"example.com/sheaf/batch"
)

const maxLinks = 40

// scratch reaches files only through an os.Root, which no name or link can leave.
type scratch struct{ root *os.Root }

// scratchName turns a spec's path into one relative to the scratch directory.
func scratchName(text string) (string, error) {
	if climbs(text) {
		return "", errClimbs
	}
	if !path.IsAbs(text) {
		return path.Clean(text), nil
	}
	if name, ok := under(batch.ScratchPath, text); ok {
		return path.Clean("./" + name), nil
	}
	return "", fmt.Errorf("the path is not under %s", batch.ScratchPath)
}

func under(folder, name string) (string, bool) { return strings.CutPrefix(name+"/", folder+"/") }

func (s scratch) mkdirAll(name string) error { return s.root.MkdirAll(name, 0o755) }

func (s scratch) write(name string, content io.Reader, executable bool) error {
	if err := s.mkdirAll(path.Dir(name)); err != nil {
		return err
	}
	mode := fs.FileMode(0o644)
	if executable {
		mode = 0o755
	}
	file, err := s.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|syscall.O_NONBLOCK, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Chmod(mode), file.Close()) // an earlier input may have had this name
}

// resolve follows the links in name, starting from a folder that has none. os.Root would refuse
// every absolute link, but jobs make links such as /io/a.
func (s scratch) resolve(folder, name string) (string, error) {
	at, todo := folder, strings.Split(name, "/")
	outside := fmt.Errorf("%q is a link that leads out of the scratch directory", path.Join(folder, name))
	for links := 0; len(todo) > 0; {
		next := path.Join(at, todo[0])
		todo = todo[1:]
		if next == ".." {
			return "", outside
		}
		info, err := s.root.Lstat(next)
		if errors.Is(err, fs.ErrNotExist) {
			return "", fmt.Errorf("there is no file or folder %q", next)
		} else if err != nil {
			return "", err
		}
		if info.Mode()&fs.ModeSymlink == 0 {
			at = next
			continue
		}
		if links++; links > maxLinks {
			return "", fmt.Errorf("%q is in a loop of links", next)
		}
		target, err := s.root.Readlink(next)
		if err != nil {
			return "", err
		}
		if path.IsAbs(target) {
			rest, ok := under(s.root.Name(), target)
			if !ok {
				rest, ok = under(batch.ScratchPath, target)
			}
			if !ok {
				return "", outside
			}
			at, target = ".", rest
		}
		todo = append(strings.Split(target, "/"), todo...)
	}
	return at, nil
}

// visitor gets a file, and its name relative to where the walk began: "" if it began at the file.
type visitor func(name string, content *os.File, info fs.FileInfo) error

func (s scratch) walk(ctx context.Context, from string, visit visitor) error {
	return s.descend(ctx, []string{"."}, from, "", visit)
}

// descend visits an entry of the last of folders. The others, bar the first, are being copied.
func (s scratch) descend(ctx context.Context, folders []string, entry, name string, visit visitor) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	at, err := s.resolve(folders[len(folders)-1], entry)
	if err != nil {
		return err
	}
	if slices.Contains(folders[1:], at) {
		return fmt.Errorf("%q is a link to a folder that holds it", name)
	}
	file, info, err := s.open(at)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		defer file.Close()
		return visit(name, file, info)
	}
	entries, err := file.Readdirnames(-1)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	slices.Sort(entries)
	for _, entry := range entries {
		if err := s.descend(ctx, append(folders, at), entry, join(name, entry), visit); err != nil {
			return err
		}
	}
	return nil
}

// open looks first, because opening a device can have effects, and again, in case of a swap.
func (s scratch) open(name string) (*os.File, fs.FileInfo, error) {
	check := func(info fs.FileInfo, err error) (fs.FileInfo, error) {
		if err == nil && !info.IsDir() && !info.Mode().IsRegular() {
			err = fmt.Errorf("%q is neither a regular file nor a folder", name)
		}
		return info, err
	}
	if _, err := check(s.root.Lstat(name)); err != nil {
		return nil, nil, err
	}
	file, err := s.root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	info, err := check(file.Stat())
	if err != nil {
		file.Close()
		return nil, nil, err
	}
	return file, info, nil
}
