// Package apptest lets the property test in db drive the application layer.
package apptest

import (
	"example.com/sheaf/batch/server/internal/app"
	"example.com/sheaf/batch/server/internal/housekeeping"
)

type (
	App         = app.App
	Caller      = app.Caller
	Submission  = app.Submission
	Housekeeper = housekeeping.Housekeeper
)

var (
	New                 = app.New
	DefaultConfig       = app.DefaultConfig
	NewHousekeeper      = housekeeping.New
	DefaultHousekeeping = housekeeping.DefaultConfig
)
