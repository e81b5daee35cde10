// Package apptest lets the property test in db drive the application layer.
package apptest

import "example.com/sheaf/batch/server/internal/app"

type (
	App        = app.App
	Caller     = app.Caller
	Submission = app.Submission
)

var (
	New           = app.New
	DefaultConfig = app.DefaultConfig
)
