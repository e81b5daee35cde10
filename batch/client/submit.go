package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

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
// The faults of an [*Error] point at the caller's jobs. Different content under a Key that was used
// before is batch.CodeKeyReused.
func (c *Client) Submit(ctx context.Context, submission Submission) (Submitted, error) {
	s, err := c.newSubmitter(ctx, submission)
	if err != nil {
		return Submitted{}, err
	}
	defer s.close()
	result, err := s.submit(ctx)
	if refusal, ok := errors.AsType[*Error](err); ok && s.Key != "" && isContentConflict(err) {
		refusal.Code = batch.CodeKeyReused
		refusal.Detail = fmt.Sprintf(
			"the key %s was used for other jobs or settings; repeat those unchanged, or use a new key", batch.Quote(s.Key))
	}
	return result, s.graph.addOrigins(err)
}

// isContentConflict reports whether err says that a request differs from what is stored under its key or its ids.
func isContentConflict(err error) bool {
	code := batch.CodeOf(err)
	return code == batch.CodeKeyReused || code == batch.CodeIDConflict || code == batch.CodeUpdateCommitted
}

func (s *submitter) submit(ctx context.Context) (Submitted, error) {
	if s.whole != nil && s.BatchID == 0 && s.BeforeCommit == nil {
		result, err := s.submitInOneRequest(ctx)
		if !s.needsBunches(err) && !s.wentInBunchesBefore(ctx, err) {
			return result, err
		}
		s.whole = nil
	}
	return s.submitInSteps(ctx)
}

// wentInBunchesBefore reports whether the whole request may conflict only because an earlier submission
// had to cut the same jobs. The server finds the conflict before it counts the edges, so a dry run must tell.
func (s *submitter) wentInBunchesBefore(ctx context.Context, err error) bool {
	if !isContentConflict(err) {
		return false
	}
	_, err = s.dryRun(ctx, s.whole)
	return s.needsBunches(err)
}

func (s *submitter) submitInOneRequest(ctx context.Context) (Submitted, error) {
	r := post("batches").withBunch(s.whole, &s.Settings).with(WithKey(s.Key))
	created, err := call[batch.Created](ctx, s.client, r)
	if err != nil {
		return Submitted{}, s.whole.locateFaults(err)
	}
	s.reportSent(created.NJobs)
	return Submitted{Update: firstUpdate(created, created.NJobs), Names: created.Names, Replayed: r.doneBefore()}, nil
}

func firstUpdate(created batch.Created, nJobs int64) batch.Update {
	return batch.Update{BatchID: created.ID, UpdateID: created.UpdateID, StartJobID: 1, NJobs: nJobs}
}

// openUpdate is the update that takes a submission's jobs.
type openUpdate struct {
	batch.Update
	// key is the submission's, or else a random one.
	key string
	// resumed is true if an earlier submission with the same key opened it.
	resumed bool
}

// submitInSteps opens an update, stages the jobs in it, and commits it.
func (s *submitter) submitInSteps(ctx context.Context) (Submitted, error) {
	if err := s.checkBeforeOpening(ctx); err != nil {
		return Submitted{}, err
	}
	update, err := s.open(ctx)
	if err != nil {
		return Submitted{}, err
	}
	names, err := s.stage(ctx, update)
	if err != nil {
		s.deleteIfUnfinishable(ctx, update, err)
		return Submitted{}, err
	}
	if err := s.callBeforeCommit(ctx, update); err != nil {
		s.deleteIfUnfinishable(ctx, update, err)
		return Submitted{}, err
	}
	r := post("batches", update.BatchID, "updates", update.UpdateID, "commit").
		withJSON(batch.CommitRequest{NJobs: &update.NJobs, Reason: s.Settings.Reason})
	committed, err := call[batch.Update](ctx, s.client, r)
	return Submitted{Update: committed, Names: names, Replayed: r.doneBefore()}, err
}

// checkBeforeOpening looks for faults by dry runs, so that they leave no open update behind. Any other
// refusal of a dry run may not hold for a repeat, so it is ignored and the real requests decide.
func (s *submitter) checkBeforeOpening(ctx context.Context) error {
	if s.whole != nil {
		_, err := s.client.fetchOnce(ctx, s.dryRunRequest(s.whole))
		if !s.needsBunches(err) {
			return s.whole.locateFaults(onlyFaults(err))
		}
	}
	// An update cannot be deleted as a new batch can, so one with a refused bunch would hold on to the key.
	if s.BatchID != 0 && s.Key != "" {
		return onlyFaults(s.checkBunches(ctx))
	}
	return nil
}

// open makes the batch or the update, or finds the one that the key made before.
func (s *submitter) open(ctx context.Context) (openUpdate, error) {
	key := cmp.Or(s.Key, rand.Text())
	nJobs := s.graph.size.ids
	if s.BatchID != 0 {
		r := post("batches", s.BatchID, "updates").withJSON(batch.UpdateRequest{NJobs: &nJobs}).with(WithKey(key))
		update, err := call[batch.Update](ctx, s.client, r)
		return openUpdate{Update: update, key: key, resumed: r.doneBefore()}, err
	}
	settings := s.Settings
	if settings.NJobs != nil && *settings.NJobs != nJobs {
		refusal := &Error{Code: batch.CodeInvalid}
		detail := fmt.Sprintf("is %d, but there are %d jobs", *settings.NJobs, nJobs)
		refusal.addFault(Fault{Job: noJob, Pointer: "/n_jobs", Detail: detail})
		return openUpdate{}, refusal
	}
	settings.NJobs = &nJobs
	r := post("batches").withJSON(settings).with(WithKey(key))
	created, err := call[batch.Created](ctx, s.client, r)
	return openUpdate{Update: firstUpdate(created, nJobs), key: key, resumed: r.doneBefore()}, err
}

// stage sends every bunch, also on a repeat, since only the server can tell that they are the same.
func (s *submitter) stage(ctx context.Context, update openUpdate) (batch.Names, error) {
	if err := s.graph.checkFirstID(update.StartJobID); err != nil {
		return nil, err
	}
	s.resending.Store(update.resumed)
	if s.whole != nil {
		added, err := s.stageBunch(ctx, update, s.whole, update.key)
		if !s.needsBunches(err) && !s.wentInBunchesBefore(ctx, err) {
			s.reportSent(added.NJobs)
			return added.Names, err
		}
	}
	c, err := s.newCutter(ctx, update.StartJobID)
	if err != nil {
		return nil, err
	}
	send := func(ctx context.Context, b *bunch) error {
		_, err := s.stageBunch(ctx, update, b, "") // It needs no key, since its ids make it safe to repeat.
		return err
	}
	return nil, s.sendBunches(ctx, c, send, s.reportSent)
}

func (s *submitter) stageBunch(ctx context.Context, update openUpdate, b *bunch, key string) (batch.Added, error) {
	r := post("batches", update.BatchID, "jobs").set("update", formatNonZero(update.UpdateID)).
		withBunch(b, nil).with(WithKey(key))
	added, err := call[batch.Added](ctx, s.client, r)
	if err != nil {
		return batch.Added{}, b.locateFaults(err)
	}
	if !r.replayed {
		s.resending.Store(false)
	}
	return added, nil
}

// callBeforeCommit calls the hook, unless an earlier submission has committed the jobs. Those may be
// reading the files that the hook would upload.
func (s *submitter) callBeforeCommit(ctx context.Context, update openUpdate) error {
	if s.BeforeCommit == nil {
		return nil
	}
	if update.resumed {
		_, err := s.client.Job(ctx, update.BatchID, update.StartJobID)
		isOnlyStaged := batch.CodeOf(err) == batch.CodeNotFound
		if !isOnlyStaged {
			return err
		}
	}
	return s.BeforeCommit(ctx, update.BatchID)
}

// deleteIfUnfinishable deletes a batch that this submission made and that no repeat could finish, because
// there is no key or the jobs were refused. If the deletion fails, the batch expires.
func (s *submitter) deleteIfUnfinishable(ctx context.Context, update openUpdate, failure error) {
	madeBatch := s.BatchID == 0 && !update.resumed
	canResume := s.Key != "" && onlyFaults(failure) == nil
	if !madeBatch || canResume {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	_ = s.client.DeleteBatch(ctx, update.BatchID)
}
