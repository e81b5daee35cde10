// Package podfiles is the part of Sheaf that runs inside a pod to copy its files. It reaches the
// batch's folder through the server's attempt routes, with the token of its attempt. Start at Pod.Inputs
// and Pod.Outputs.
package podfiles

import (
	"errors"
	"io"
	"time"

	"example.com/sheaf/batch"
)

// Pods outlive an upgrade of the server, so these and FileDetails may only be added to. All routes take ?path=.
// A PUT also takes ?details=, which is a FileDetails.
const (
	FileRoute        = "/attempt/file"
	StatRoute        = "/attempt/stat"
	FolderRoute      = "/attempt/folder"
	ExecutableHeader = "Sheaf-Executable"
	// StagingHeader is on every reply. It tells a pod that it has reached a server that stages outputs,
	// and not an older one that shares its address during an upgrade.
	StagingHeader = "Sheaf-Staging"
)

// FileDetails is one line of a folder's listing.
type FileDetails struct {
	Path       string    `json:"path"`
	Size       int64     `json:"size,omitempty"`
	Executable bool      `json:"executable"`
	Modified   time.Time `json:"modified,omitzero"`
	IsFolder   bool      `json:"is_folder,omitempty"`
	Link       string    `json:"link,omitempty"`
}

// RetryableReader marks the faults of a connection as worth another try.
type RetryableReader struct{ io.Reader }

func (r RetryableReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = brokenConnection(err)
	}
	return n, err
}

func brokenConnection(cause error) error {
	return batch.Errorf(batch.CodeUnavailable, "the connection between the pod and the server failed").Because(cause)
}
