package batch

import "time"

// File is one of a batch's files.
type File struct {
	Path       string    `json:"path"`
	Size       int64     `json:"size"`
	Executable bool      `json:"executable"`
	WrittenAt  time.Time `json:"written_at"`
	// ModifiedAt is the file's modification time in the job that wrote it. An uploaded file has none.
	ModifiedAt *time.Time `json:"modified_at,omitempty"`
}

// Link is a symbolic link that a job left in an output folder, and that could not be followed there.
type Link struct {
	Path   string `json:"path"`
	Target string `json:"target"`
}

// FilePage is one page of the files under a folder. Next is the cursor of the following page, or nil on the last.
type FilePage struct {
	Files []File `json:"files"`
	// Folders are those that a job left empty. They and the links count towards the page's limit.
	Folders []string `json:"folders,omitempty"`
	Links   []Link   `json:"links,omitempty"`
	Next    *string  `json:"next"`
}
