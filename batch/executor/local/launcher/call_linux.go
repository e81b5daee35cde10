//go:build amd64 || arm64

package launcher

import "golang.org/x/sys/unix"

// vforkFlags let a child use its parent's memory until its exec, while the parent waits. That saves a copy of it.
const vforkFlags = unix.CLONE_VM | unix.CLONE_VFORK

// call makes a system call, and returns the kernel's result as it is, which is a negated errno if it failed.
//
// It is in assembly so that it keeps nothing on the stack. A child that is made with vforkFlags runs on its parent's
// stack, and overwrites all that lies below the frame of the function that made the call. The child must never return
// from that function.
func call(number, a, b, c, d, e uintptr) uintptr
