//go:build !linux

package image

import (
	"io/fs"
	"os"
	"time"
)

// syncFileSystem does nothing: only Linux has the call, and only Linux runs jobs in images.
func syncFileSystem(string) error {
	return nil
}

// setModTime leaves symbolic links alone, since os.Root would follow them.
func setModTime(root *os.Root, name string, modified time.Time) error {
	stat, err := root.Lstat(name)
	if err != nil || stat.Mode()&fs.ModeSymlink != 0 {
		return err
	}
	return root.Chtimes(name, modified, modified)
}
