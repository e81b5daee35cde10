package app

import (
	"context"
	"errors"
	"path"
	"sync"
	"time"

	"example.com/sheaf/db"
)

// chorePoll is how soon a server takes up a chore that another one left.
const chorePoll = time.Second

// Housekeep does the background work until ctx ends. Every server may run it: each step is a
// small transaction that checks its own grounds.
func (s *App) Housekeep(ctx context.Context) {
	var wg sync.WaitGroup
	every := func(name string, first, interval time.Duration, wake <-chan struct{}, task func(context.Context) error) {
		wg.Go(func() {
			for pause := first; ; pause = interval {
				select {
				case <-ctx.Done():
					return
				case <-time.After(pause):
				case <-wake:
				}
				if err := task(ctx); err != nil && ctx.Err() == nil {
					s.log.Warn("housekeeping failed and will be tried again", "task", name, "error", err)
				}
			}
		})
	}
	interval := s.config.HousekeepingInterval
	every("chores", 0, chorePoll, s.db.BackgroundTaskAdded(), s.DoChores)
	every("callbacks", 0, min(chorePoll, s.config.CallbackBackoff), s.db.WebhookAdded(), s.DeliverCallbacks)
	every("expiry", interval, interval, nil, s.Expire)
	// The first sweep comes early, for servers that never stay up for a whole SweepInterval.
	every("sweep", min(interval, s.config.SweepInterval), s.config.SweepInterval, nil, s.Sweep)
	wg.Wait()
}

// DoChores cancels doomed jobs and removes the rows of discarded updates and deleted batches until
// none is left. Batches take turns step by step, so a large one does not hold up the others.
func (s *App) DoChores(ctx context.Context) error {
	failed := map[int64]error{}
	for after, worked := int64(0), false; ; {
		batchIDs, err := s.db.BackgroundTasks(ctx, after)
		if err != nil {
			return err
		}
		if len(batchIDs) == 0 {
			if !worked {
				break
			}
			after, worked = 0, false
			continue
		}
		if paused, err := s.db.Paused(ctx); paused || err != nil {
			return err
		}
		for _, after = range batchIDs {
			if failed[after] == nil {
				var found bool
				found, failed[after] = s.db.StepBackgroundTask(ctx, after)
				worked = worked || found
				if failed[after] == nil {
					delete(failed, after)
				}
			}
		}
	}
	for _, err := range failed {
		return err
	}
	return nil
}

// Expire discards idle open updates and deletes the batches that are past their project's retention.
func (s *App) Expire(ctx context.Context) error {
	if paused, err := s.db.Paused(ctx); paused || err != nil {
		return err
	}
	expired, expiryErr := s.db.ExpireUpdates(ctx, s.config.UpdateExpiry)
	removed, retentionErr := s.db.ApplyRetention(ctx)
	if expired+removed > 0 {
		s.log.Info("expired", "idle_updates", expired, "batches_past_retention", removed)
	}
	return errors.Join(expiryErr, retentionErr)
}

// sweepAge is how old an object must be to be swept. Rows accept objects of half that age at
// most, which leaves the other half for clocks that disagree and transactions under way.
func (s *App) sweepAge() time.Duration { return max(s.config.BackupWindow, 2*db.MaxObjectAge) }

// Sweep deletes this database's objects that no row has pointed at for the whole backup window.
func (s *App) Sweep(ctx context.Context) error {
	if paused, err := s.db.Paused(ctx); paused || err != nil {
		return err
	}
	now := s.db.Now()
	releasedBefore := now.Add(-s.config.BackupWindow)
	writtenBefore := now.Add(-s.sweepAge())
	var old []string
	swept := 0
	sweepOld := func() error {
		garbage, err := s.db.Unreferenced(ctx, old, releasedBefore)
		for _, name := range garbage {
			if err := s.store.Delete(ctx, s.objectKey(name)); err != nil {
				return err
			}
			swept++
		}
		old = old[:0]
		return err
	}
	for key, err := range s.store.List(ctx, s.bunchPrefix()) {
		if err != nil {
			return err
		}
		name := path.Base(key)
		if written, ours := objectTime(name); ours && key == s.objectKey(name) && written.Before(writtenBefore) {
			old = append(old, name)
		}
		if len(old) == 500 {
			if err := sweepOld(); err != nil {
				return err
			}
		}
	}
	if err := sweepOld(); err != nil {
		return err
	}
	if swept > 0 {
		s.log.Info("swept", "objects", swept)
	}
	return s.db.ForgetReleased(ctx, releasedBefore)
}
