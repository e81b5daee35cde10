//go:build !unix

package leftover

import "io/fs"

// identify is never reached: jobs do not run on this system, though the command line does.
func identify(fs.FileInfo) fileID { return fileID{} }
