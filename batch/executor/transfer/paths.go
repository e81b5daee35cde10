package transfer

import (
	"errors"
	"path"
	"slices"
	"strings"
)

var (
	errDotDot     = errors.New(`a path cannot have ".." in it`)
	errNoSuchFile = missingError{"there is no such file or folder"}
	errNoMatch    = missingError{"no file matches"}
)

// missingError means that there is nothing to copy, which is no fault if the file is optional.
type missingError struct{ text string }

func (e missingError) Error() string { return e.text }

func isMissing(err error) bool {
	_, ok := errors.AsType[missingError](err)
	return ok
}

func hasDotDot(name string) bool { return slices.Contains(strings.Split(name, "/"), "..") }

func isFolder(name string) bool { return name == "" || strings.HasSuffix(name, "/") }

// under returns the rest of a name, if it is the folder itself or lies below it.
func under(folder, name string) (string, bool) { return strings.CutPrefix(name+"/", folder+"/") }

// folderPrefix returns what the names under a folder begin with. The folder "" is the whole store.
func folderPrefix(folder string) string {
	if folder == "" {
		return ""
	}
	return folder + "/"
}

// join does not clean, because "a//b" and "a/b" are different objects.
func join(folder, name string) string {
	if folder == "" || name == "" {
		return folder + name
	}
	return folder + "/" + name
}

// fileTarget returns where the single file from goes. That is to itself, unless the user wrote to with
// a final slash. Otherwise two files that were sent to "results/" would overwrite each other.
func fileTarget(toAsWritten, to, from string) string {
	if strings.HasSuffix(toAsWritten, "/") {
		return join(to, path.Base(from))
	}
	return to
}
