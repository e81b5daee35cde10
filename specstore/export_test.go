package specstore

import "time"

const (
	KeysPerPage  = keysPerPage
	NamesPerRead = namesPerRead
)

// SetTimeLimits shortens a GCS store's waits.
func SetTimeLimits(s Store, attempt, total time.Duration) {
	s.(*gcsStore).retry = retryPolicy{
		attempt: attempt, total: total, firstPause: time.Millisecond, maxPause: 10 * time.Millisecond,
	}
}
