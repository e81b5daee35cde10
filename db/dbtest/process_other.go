//go:build !linux

package dbtest

import "syscall"

// dieWithParent asks for nothing: here a test that panics leaves its server running.
func dieWithParent() *syscall.SysProcAttr { return nil }
