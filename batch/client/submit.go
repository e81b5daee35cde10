package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/sheaf/batch"
)

// Submit makes a batch of any number of jobs, or adds them to one. They become visible together,
// or not at all.
//
// A name in after means the jobs of that name anywhere in the submission, and those that the batch
// already has. One in after_each means the submission's array, or else the batch's. Jobs that do
// not fit in one request are kept in a temporary file, given their ids and sent as several bunches
// at a time.
//
// The faults of an [*Error] point at the caller's jobs. Other content under a Key that was used
// before is batch.CodeKeyReused.
func (c *Client) Submit(ctx context.Context, submission Submission) (Submitted, error) {
	s, err := c.prepare(ctx, submission)
	if err != nil {
		return Submitted{}, err
	}
	defer s.graph.spool.close()
	result, err := s.submit(ctx)
	if code := batch.CodeOf(err); s.Key != "" && (code == batch.CodeKeyReused || code == batch.CodeIDConflict || code == batch.CodeUpdateCommitted) {
		if e, ok := errors.AsType[*Error](err); ok {
			e.Code, e.Detail = batch.CodeKeyReused, fmt.Sprintf("the key %s was used for other jobs or settings; repeat those unchanged, or use a new key", batch.Quote(s.Key))
		}
	}
	return result, s.graph.finish(err)
}

func (s *sender) submit(ctx context.Context) (Submitted, error) {
	if s.single != nil && s.BatchID == 0 && s.BeforeCommit == nil {
		result, err := s.inOneStep(ctx)
		if !s.mustCut(err) {
			return result, err
		}
		s.single = nil
	}
	return s.inSteps(ctx)
}

// mustCut reports whether err refuses the single request for its size, and bunches can be made of its jobs.
func (s *sender) mustCut(err error) bool {
	return s.single.outgrew(err) && s.graph.faults.TotalFaults == 0
}

func (s *sender) inOneStep(ctx context.Context) (Submitted, error) {
	r := s.single.into(post("batches"), &s.Settings).with(WithKey(s.Key))
	created, err := call[batch.Created](ctx, s.client, r)
	if err != nil {
		return Submitted{}, s.single.attribute(err)
	}
	s.report(created.NJobs)
	return Submitted{batch.Update{BatchID: created.ID, UpdateID: created.UpdateID, StartJobID: 1, NJobs: created.NJobs}, created.Names, r.doneBefore()}, nil
}

func (s *sender) inSteps(ctx context.Context) (result Submitted, err error) {
	needsBunches := s.single == nil
	if s.single != nil {
		// Faults that are found now leave no open update behind. Any other refusal may not hold for a
		// repeat, so the real request decides.
		_, err := s.client.tryWhole(ctx, s.dryRequest(s.single))
		if _, ok := faulted(err); ok && !s.mustCut(err) {
			return result, s.single.attribute(err)
		}
		needsBunches = s.mustCut(err)
	}
	// An update cannot be deleted as a new batch can, so one with a refused bunch would hold on to the key.
	if needsBunches && s.BatchID != 0 && s.Key != "" {
		if err := s.findFaults(ctx); err != nil {
			return result, err
		}
	}
	key := cmp.Or(s.Key, rand.Text())
	update, resumed, err := s.open(ctx, key)
	if err != nil {
		return result, err
	}
	s.catchingUp.Store(resumed)
	result.Names, err = s.stage(ctx, update, key)
	if err == nil && s.BeforeCommit != nil {
		err = s.beforeCommit(ctx, update, resumed)
	}
	if err != nil {
		if _, refused := faulted(err); s.BatchID == 0 && !resumed && (refused || s.Key == "") {
			s.abandon(ctx, update.BatchID)
		}
		return Submitted{}, err
	}
	r := post("batches", update.BatchID, "updates", update.UpdateID, "commit").json(batch.CommitRequest{NJobs: &update.NJobs, Reason: s.Settings.Reason})
	result.Update, err = call[batch.Update](ctx, s.client, r)
	result.Replayed = r.doneBefore()
	return result, err
}

// open makes the batch or the update, or finds the one that the key made before.
func (s *sender) open(ctx context.Context, key string) (update batch.Update, resumed bool, err error) {
	n := s.graph.nJobs
	if s.BatchID != 0 {
		r := post("batches", s.BatchID, "updates").json(batch.UpdateRequest{NJobs: &n}).with(WithKey(key))
		update, err = call[batch.Update](ctx, s.client, r)
		return update, r.doneBefore(), err
	}
	settings := s.Settings
	if settings.NJobs != nil && *settings.NJobs != n {
		e := &Error{Code: batch.CodeInvalid}
		e.addFault(Fault{Job: -1, Pointer: "/n_jobs", Detail: fmt.Sprintf("is %d, but there are %d jobs", *settings.NJobs, n)})
		return update, false, e
	}
	settings.NJobs = &n
	r := post("batches").json(settings).with(WithKey(key))
	created, err := call[batch.Created](ctx, s.client, r)
	return batch.Update{BatchID: created.ID, UpdateID: created.UpdateID, StartJobID: 1, NJobs: n}, r.doneBefore(), err
}

// stage sends every bunch, also on a repeat: only the server can tell that they are the same.
func (s *sender) stage(ctx context.Context, update batch.Update, key string) (batch.Names, error) {
	if err := s.graph.checkStart(update.StartJobID); err != nil {
		return nil, err
	}
	send := func(ctx context.Context, b *bunch, key string) (batch.Added, error) {
		r := b.into(post("batches", update.BatchID, "jobs"), nil).set("update", number(update.UpdateID)).with(WithKey(key))
		added, err := call[batch.Added](ctx, s.client, r)
		if err == nil && !r.replayed {
			s.catchingUp.Store(false)
		}
		return added, b.attribute(err)
	}
	if s.single != nil {
		added, err := send(ctx, s.single, key)
		if !s.mustCut(err) {
			s.report(added.NJobs)
			return added.Names, err
		}
	}
	return nil, s.inBunches(ctx, &cutter{resolver: s.resolver(update.StartJobID)}, func(ctx context.Context, b *bunch) error {
		_, err := send(ctx, b, "") // its ids make it safe to repeat
		return err
	})
}

// inBunches cuts the jobs and calls send for several bunches at a time, until one fails.
func (s *sender) inBunches(ctx context.Context, c *cutter, send func(context.Context, *bunch) error) error {
	if err := c.checkOverlaps(); err != nil {
		return err
	}
	if s.limits == nil {
		limits, err := s.client.Limits(ctx)
		if err != nil {
			return err
		}
		s.limits = &limits
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(max(1, cmp.Or(s.Parallel, 4)))
	var inFlight sync.WaitGroup
	var mu sync.Mutex
	var sent int64
	c.usual, c.most = s.bounds(*s.limits)
	spare := *c
	spare.resolver = c.clone()
	c.send = func(b *bunch) error {
		if b.needsEarlier || s.catchingUp.Load() {
			inFlight.Wait()
		}
		inFlight.Add(1)
		group.Go(func() error {
			if err := spare.deliver(b, func(b *bunch) error { return send(ctx, b) }); err != nil {
				// Done comes after the group has ended, or a bunch that needs this one would be sent.
				context.AfterFunc(ctx, inFlight.Done)
				return err
			}
			defer inFlight.Done()
			mu.Lock()
			defer mu.Unlock()
			sent += b.jobs
			s.report(sent)
			return nil
		})
		return ctx.Err()
	}
	err := c.run()
	return cmp.Or(group.Wait(), err)
}

func (s *sender) beforeCommit(ctx context.Context, update batch.Update, resumed bool) error {
	if resumed {
		// A staged job is not found. One that is may be reading the files.
		if _, err := s.client.Job(ctx, update.BatchID, update.StartJobID); batch.CodeOf(err) != batch.CodeNotFound {
			return err
		}
	}
	return s.BeforeCommit(ctx, update.BatchID)
}

// abandon deletes an open batch that no repeat could finish. If that fails, the batch expires.
func (s *sender) abandon(ctx context.Context, batchID int64) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	_ = s.client.DeleteBatch(ctx, batchID)
}
