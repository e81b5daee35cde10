//go:build !linux

package podsupervisor

import (
	"fmt"
	"os"
)

// Run fails, because pods run on Linux.
func Run(Job) int {
	fmt.Fprintln(os.Stderr, "sheaf: this command is for the pods that the server creates")
	return ExitCannotRun
}
