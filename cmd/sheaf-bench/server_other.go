//go:build !linux

package main

import "syscall"

// dieWithParent asks for nothing: here a benchmark that is killed leaves its servers running.
func dieWithParent() *syscall.SysProcAttr { return nil }
