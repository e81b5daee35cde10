//go:build !linux

package subprocess

import "syscall"

// dieWithParent asks for nothing, because only Linux offers this.
func dieWithParent() *syscall.SysProcAttr { return nil }
