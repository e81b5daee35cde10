package image

import (
	"os"
	"path"
	"time"

	"golang.org/x/sys/unix"
)

// syncFileSystem writes out the file system that holds folder. That takes far less time than
// syncing an image's files one by one.
func syncFileSystem(folder string) error {
	file, err := os.Open(folder)
	if err != nil {
		return err
	}
	defer file.Close()
	return unix.Syncfs(int(file.Fd()))
}

// setModTime sets the time of name itself, also if it is a symbolic link, which os.Root cannot do.
func setModTime(root *os.Root, name string, modified time.Time) error {
	parent, err := root.Open(path.Dir(name))
	if err != nil {
		return err
	}
	defer parent.Close()
	stamp, err := unix.TimeToTimespec(modified)
	if err != nil {
		return err
	}
	return unix.UtimesNanoAt(int(parent.Fd()), path.Base(name), []unix.Timespec{stamp, stamp}, unix.AT_SYMLINK_NOFOLLOW)
}
