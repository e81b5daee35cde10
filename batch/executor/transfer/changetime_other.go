//go:build !linux && !darwin

package transfer

import "io/fs"

// changeTime is never reached: jobs do not run on this system, though the command line does.
func changeTime(fs.FileInfo) int64 { return 0 }
