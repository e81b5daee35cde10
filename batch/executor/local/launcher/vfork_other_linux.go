//go:build !amd64 && !arm64

package launcher

// On other machines the child gets a copy of its parent's memory, which only takes longer.
const vforkFlags = 0

//go:nosplit
//go:norace
func vfork(number, a, b uintptr) uintptr {
	pid, errno := call(number, a, b, 0)
	if errno != 0 {
		return -uintptr(errno)
	}
	return pid
}
