package main

import "syscall"

// dieWithParent keeps a benchmark that is killed from leaving a server behind.
func dieWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
