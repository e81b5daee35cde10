//go:build unix

package leftover

import (
	"io/fs"
	"syscall"
)

func identify(info fs.FileInfo) fileID {
	stat := info.Sys().(*syscall.Stat_t)
	return fileID{device: uint64(stat.Dev), inode: stat.Ino} //nolint:unconvert // The type of Dev depends on the system.
}
