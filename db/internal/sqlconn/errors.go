package sqlconn

import (
	"errors"

	"example.com/sheaf/batch"
)

// translate makes sure that a driver's error is never mistaken for the caller's fault.
func (d *DB) translate(err error) error {
	if _, ours := errors.AsType[*batch.Error](err); ours || err == nil {
		return err
	}
	if d.Dialect.Classify(err) == Corrupt {
		return Damaged("a table", err)
	}
	return Unavailable(err)
}

// Unavailable is the error for a request that failed through no fault of its own.
func Unavailable(cause error) error {
	return batch.Errorf(batch.CodeUnavailable,
		"the database is unavailable; send the request again, with the same Idempotency-Key or ids").Because(cause)
}

// Damaged is the error for stored data that cannot be right. cause may be nil.
func Damaged(what string, cause error) error {
	return batch.Errorf(batch.CodeDamaged,
		"%s is damaged in the database; an administrator should run `sheaf admin check`", what).Because(cause)
}

// commitError is the failure of the COMMIT itself.
type commitError struct{ error }

func (e commitError) Unwrap() error { return e.error }

// MayHaveCommitted reports whether a transaction that failed with err may have taken effect all the same,
// because it was the reply to its commit that was lost. After any other error it was rolled back.
func MayHaveCommitted(err error) bool {
	_, ok := errors.AsType[commitError](err)
	return ok
}
