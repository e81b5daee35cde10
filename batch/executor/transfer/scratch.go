package transfer

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
)

const maxLinks = 40

// scratch reaches files only through an os.Root, which no name or link can leave.
type scratch struct {
	root *os.Root
	// temporaryFolders are outside scratch, and what is in them may be gone when the job has ended.
	temporaryFolders []string
}

// systemTemporaryFolders are temporary under any executor.
var systemTemporaryFolders = []string{"/tmp", "/var/tmp", "/dev/shm"}

// scratchName turns a spec's path into one relative to the scratch directory.
func scratchName(text string) (string, error) {
	if hasDotDot(text) {
		return "", errDotDot
	}
	if !path.IsAbs(text) {
		return path.Clean(text), nil
	}
	if name, ok := under(batch.ScratchPath, text); ok {
		return path.Clean("./" + name), nil
	}
	return "", fmt.Errorf("the path is not under %s", batch.ScratchPath)
}

func (s scratch) mkdirAll(name string) error { return s.root.MkdirAll(name, 0o755) }

// write makes a file, in a folder that exists, with the mode and the time of a stored one.
func (s scratch) write(name string, content io.Reader, like executor.File) error {
	mode := fs.FileMode(0o644)
	if like.Executable {
		mode = 0o755
	}
	file, err := s.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|syscall.O_NONBLOCK, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	chmodErr := file.Chmod(mode) // The umask may have narrowed it.
	err = errors.Join(err, chmodErr, file.Close())
	if err != nil {
		return err
	}
	return s.root.Chtimes(name, time.Time{}, like.Modified)
}

// outsideError is a link that leads out of scratch, to the absolute path target.
type outsideError struct{ link, target string }

func (e outsideError) Error() string {
	return fmt.Sprintf("%q is a link that leads out of the scratch directory", e.link)
}

// isTemporary reports whether a path outside scratch may be gone when the job has ended.
func (s scratch) isTemporary(target string) bool {
	holdsTarget := func(folder string) bool {
		_, inside := under(folder, target)
		return inside
	}
	return slices.ContainsFunc(s.temporaryFolders, holdsTarget)
}

// resolve follows the links in name, starting from a folder that has none. os.Root would refuse
// every absolute link, but jobs make links such as /io/a.
func (s scratch) resolve(folder, name string) (string, error) {
	at := folder
	todo := strings.Split(name, "/")
	outside := func(target string) error { return outsideError{link: path.Join(folder, name), target: target} }
	for links := 0; len(todo) > 0; {
		next := path.Join(at, todo[0])
		todo = todo[1:]
		if next == ".." {
			return "", outside(path.Join(batch.ScratchPath, next, path.Join(todo...)))
		}
		info, err := s.root.Lstat(next)
		if errors.Is(err, fs.ErrNotExist) {
			return "", missingError{fmt.Sprintf("there is no file or folder %q", next)}
		}
		if err != nil {
			return "", err
		}
		if info.Mode()&fs.ModeSymlink == 0 {
			at = next
			continue
		}
		links++
		if links > maxLinks {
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
				return "", outside(path.Join(target, path.Join(todo...)))
			}
			at = "."
			target = rest
		}
		todo = append(strings.Split(target, "/"), todo...)
	}
	return at, nil
}

// openFile opens what a walk found to be a regular file, and looks again in case it was swapped.
func (s scratch) openFile(name string) (*os.File, fs.FileInfo, error) {
	file, err := s.root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%q is no longer a regular file", name)
	}
	if err != nil {
		file.Close()
		return nil, nil, err
	}
	return file, info, nil
}
