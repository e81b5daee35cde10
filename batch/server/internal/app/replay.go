package app

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"sync"

	"example.com/sheaf/batch"
	"example.com/sheaf/db"
)

// Reply is the result of a write.
type Reply[T any] struct {
	Body T
	// Replayed is true if an earlier request did the work.
	Replayed bool
	// DryRun is set, in place of Body, if the request asked for one.
	DryRun *batch.DryRun
}

// fingerprint hashes values that are plain data. JSON keeps them apart and sorts their maps.
func fingerprint(values ...any) [sha256.Size]byte {
	text, err := json.Marshal(values)
	if err != nil {
		panic(err)
	}
	return sha256.Sum256(text)
}

// keyFor binds an Idempotency-Key to its user, its path (a batch and an action) and its content.
// It returns nil if there is no key.
func keyFor(c *Caller, key string, batchID int64, action string, content ...any) *db.Key {
	if key == "" {
		return nil
	}
	return &db.Key{BatchID: batchID, Hash: fingerprint(c.id, batchID, action, []byte(key)), Digest: fingerprint(content...)}
}

// once does a write unless replay finds that it has been done. It looks again after a refusal,
// because a twin that ran at the same time, on any server, may be the very reason for it. A write
// that refusesRepeat, before it does any work, needs only that second look.
func (s *App) once(ctx context.Context, key *db.Key, refusesRepeat bool, replay func() (*db.Receipt, error), write func() (db.Receipt, error)) (_ db.Receipt, err error) {
	if key != nil {
		// Twins on this server take turns, which spares all but the first their work.
		unlock, err := s.keyLocks.lock(ctx, key.Hash)
		if err != nil {
			return db.Receipt{}, err
		}
		defer unlock()
	}
	var first *db.Receipt
	if !refusesRepeat {
		first, err = replay()
	}
	if first == nil && err == nil {
		var receipt db.Receipt
		receipt, err = write()
		if err == nil || batch.CodeOf(err).Status() >= 500 && !errors.Is(err, db.ErrKeyTaken) {
			return receipt, err
		}
		var replayErr error
		first, replayErr = replay()
		if replayErr != nil {
			err = replayErr
		}
	}
	if first != nil {
		return *first, nil
	}
	return db.Receipt{}, err
}

// onceByKey is once for a write that only its key can identify.
func (s *App) onceByKey(ctx context.Context, key *db.Key, write func() (db.Receipt, error)) (db.Receipt, error) {
	return s.once(ctx, key, false, func() (*db.Receipt, error) { return s.db.Replay(ctx, key) }, write)
}

// keyedLocks is a lock for each hash. The zero value is ready to use.
type keyedLocks struct{ held sync.Map } // to a channel that closes on unlock

func (l *keyedLocks) lock(ctx context.Context, hash [sha256.Size]byte) (unlock func(), err error) {
	mine := make(chan struct{})
	for {
		theirs, taken := l.held.LoadOrStore(hash, mine)
		if !taken {
			return func() { l.held.Delete(hash); close(mine) }, nil
		}
		select {
		case <-theirs.(chan struct{}):
		case <-ctx.Done():
			return nil, batch.Errorf(batch.CodeUnavailable, "another request with this Idempotency-Key is still being handled").Because(ctx.Err())
		}
	}
}
