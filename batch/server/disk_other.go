//go:build !linux && !darwin

package server

// diskSize is never reached, since the local executor does not run on this system.
func diskSize(string) int64 { return 0 }
