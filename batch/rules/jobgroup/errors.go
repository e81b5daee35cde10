package jobgroup

import (
	"errors"

	"example.com/sheaf/batch"
)

// ErrTooDeep refuses a job group below the lowest level.
var ErrTooDeep = batch.Errorf(batch.CodeInvalid,
	"job groups can be nested only %d levels below their batch", MaxDepth)

// ErrMissing is the cause of the error for a commit that lacks some of its job groups.
var ErrMissing = errors.New("job groups are missing")
