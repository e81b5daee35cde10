//go:build !amd64 && !arm64

package launcher

import "syscall"

// On other machines the child gets a copy of its parent's memory, which only takes longer.
const vforkFlags = 0

//go:nosplit
//go:norace
func call(number, a, b, c, d, e uintptr) uintptr {
	result, _, errno := syscall.RawSyscall6(number, a, b, c, d, e, 0)
	if errno != 0 {
		return -uintptr(errno)
	}
	return result
}
