//go:build linux || darwin

package server

import (
	"math"
	"syscall"
)

// diskSize returns the size of the file system that holds a folder, or 0 if it cannot be told.
func diskSize(dir string) int64 {
	var fs syscall.Statfs_t
	if err := syscall.Statfs(dir, &fs); err != nil {
		return 0
	}
	// Some network file systems report a size that no integer holds.
	return int64(min(float64(fs.Blocks)*float64(fs.Bsize), math.MaxInt64/1024))
}
