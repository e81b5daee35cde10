//go:build !linux

package sheaftest

import "syscall"

func dieWithParent() *syscall.SysProcAttr { return nil }
