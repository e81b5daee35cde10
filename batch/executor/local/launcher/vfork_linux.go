//go:build amd64 || arm64

package launcher

import "golang.org/x/sys/unix"

// vforkFlags let a child use its parent's memory until its exec, while the parent waits. That saves a copy of it.
const vforkFlags = unix.CLONE_VM | unix.CLONE_VFORK

// vfork makes the system call clone or clone3, and returns the kernel's result as it is. The child runs on its parent's
// stack, so it must never return from the function that called this. It is in assembly because the child overwrites
// all that lies below that function's frame, such as the return address of an ordinary call.
func vfork(number, a, b uintptr) uintptr
