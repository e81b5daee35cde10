package db

import (
	"context"
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/plan"
	"example.com/sheaf/batch/rules/validate"
)

// Target is where a bunch would go if it were stored now.
type Target struct {
	BatchID int64
	// Start is the id that the bunch's first job would get.
	Start int64

	// update is nil if the bunch would be an update of its own, committed at once.
	update *updateRow
	// named is true if the caller chose the update, so the bunch may go nowhere else.
	named  bool
	maxIDs int64
}

// FirstUpdateID is the id of the update that a batch is created with.
const FirstUpdateID = 1

// A bunch is sent to an update's id, or to one of these.
const (
	// DefaultUpdate is for a caller who names no update. The bunch goes to the first update while that is open.
	// Once that is committed, a bunch without ids of its own becomes an update of its own.
	DefaultUpdate = 0
	// NewUpdate makes the bunch an update of its own even if the batch is open.
	NewUpdate = -1
)

func isNamedUpdate(updateID int64) bool { return updateID >= FirstUpdateID }

// NamedOrFirstUpdate returns an update's id as it is, and FirstUpdateID for DefaultUpdate and NewUpdate.
func NamedOrFirstUpdate(updateID int64) int64 {
	if isNamedUpdate(updateID) {
		return updateID
	}
	return FirstUpdateID
}

// ResolveTarget finds where a bunch would go, or why it would be refused. updateID is an update's id,
// DefaultUpdate or NewUpdate. It takes no lock, and nothing is written or reserved.
func (d *DB) ResolveTarget(ctx context.Context, batchID, updateID int64, p *plan.Plan, maxIDs int64) (Target, error) {
	return valueOf(ctx, d.read, func(t *tx) (Target, error) {
		target := Target{BatchID: batchID, named: isNamedUpdate(updateID), maxIDs: maxIDs}
		u, err := t.update(batchID, NamedOrFirstUpdate(updateID), unlocked)
		if err != nil {
			return Target{}, err
		}
		if updateID == NewUpdate || u.state == lifecycle.UpdateCommitted && target.mayAppend(p) {
			target.Start, err = t.startOfNextUpdate(batchID, p, maxIDs)
			return target, err
		}
		target.update = u
		target.Start, _, err = t.findRoom(u, p, maxIDs)
		if err != nil {
			return Target{}, err
		}
		return target, t.refuseLateNames(u, p, "")
	})
}

func (t *tx) startOfNextUpdate(batchID int64, p *plan.Plan, maxIDs int64) (int64, error) {
	b, err := t.batch(batchID, unlocked)
	if err != nil {
		return 0, err
	}
	u, err := t.nextUpdate(b, p.Len, 0, maxIDs, p.LengthPointer(maxIDs-b.reservedIDs))
	if err != nil {
		return 0, err
	}
	return u.start, nil
}

// OwnUpdate reports whether the bunch would be a new update and not a part of an open one.
func (target Target) OwnUpdate() bool { return target.update == nil }

// After returns the target with higher ids than these jobs, for a bunch whose ids the server gives. A job
// that came after ResolveTarget may have taken the ids that it predicted, and must still be fit to be a parent.
func (target Target) After(jobs idset.Set) Target {
	if target.update != nil {
		jobs = jobs.Within(target.update.ids())
	}
	if len(jobs) > 0 {
		target.Start = max(target.Start, jobs[len(jobs)-1].Last+1)
	}
	return target
}

// mayAppend reports whether the bunch becomes an update of its own once the first update is committed.
func (target Target) mayAppend(p *plan.Plan) bool { return !target.named && !p.HasOwnIDs() }

func sourceOf(p *plan.Plan) idSource {
	if p.HasOwnIDs() {
		return idsFromCaller
	}
	return idsFromServer
}

// findRoom returns the first id that the plan gets in the update. If another request's reservation must
// end first, it returns that too, and the id is only a guess.
func (t *tx) findRoom(u *updateRow, p *plan.Plan, maxIDs int64) (start int64, blocker *bunchRow, err error) {
	if err := u.requireOpen(); err != nil {
		return 0, nil, err
	}
	if u.source != idsUndecided && u.source != sourceOf(p) {
		return 0, nil, validate.Invalidf(p.IDPointer(0),
			"must be on all jobs of an update or on none, and the jobs already in update %d differ from these", u.id)
	}
	if p.HasOwnIDs() {
		blocker, err = t.checkOwnIDs(u, p, maxIDs)
		return p.FirstID, blocker, err
	}
	start, blocker, err = t.nextFreeIDs(u, p)
	if err != nil || blocker != nil {
		return start, blocker, err
	}
	last := start + p.Len - 1
	if u.size != nil && last > u.ids().Last {
		return 0, nil, validate.Invalidf("", "update %d has room for %d more of its %d jobs, and this request has %d",
			u.id, u.ids().Last-start+1, *u.size, p.Len)
	}
	if last > maxIDs {
		return 0, nil, tooManyIDs(p.LengthPointer(maxIDs-start+1), maxIDs)
	}
	return start, nil, nil
}

// checkOwnIDs refuses ids of the caller's choice that are out of range or taken. It returns the
// reservation that is in their way, if any.
func (t *tx) checkOwnIDs(u *updateRow, p *plan.Plan, maxIDs int64) (blocker *bunchRow, err error) {
	ids := batch.IDRange{First: p.FirstID, Last: p.FirstID + p.Len - 1}
	room := u.ids()
	switch {
	case u.size == nil && ids.Last > maxIDs:
		return nil, tooManyIDs(p.IDPointer(max(0, maxIDs+1-ids.First)), maxIDs)
	case room.Len() == 0:
		return nil, validate.Invalidf(p.IDPointer(0), "is out of range: update %d reserved no ids", u.id)
	case ids.First < room.First || ids.Last > room.Last:
		outside := ids.First
		if outside >= room.First {
			outside = max(outside, room.Last+1)
		}
		return nil, validate.Invalidf(p.IDPointer(outside-ids.First),
			"id %d is out of range: update %d has the ids %s", outside, u.id, room)
	}
	other, err := t.lastBunchIn(u.batchID, ids)
	if err != nil || other == nil {
		return nil, err
	}
	if other.state != bunchWhole {
		return other, nil
	}
	return nil, batch.Errorf(batch.CodeIDConflict, "the ids %s overlap the bunch %s, which is already stored "+
		"with other content; a bunch can only be repeated as it was", ids, other.ids)
}

// nextFreeIDs is findRoom where the server gives the ids. They are higher than all that are taken, unless a
// large request that failed has left a gap, which would block the commit.
func (t *tx) nextFreeIDs(u *updateRow, p *plan.Plan) (start int64, blocker *bunchRow, err error) {
	last, err := t.lastTakenID(u)
	if err != nil {
		return 0, nil, err
	}
	staged, _, err := t.stagedTallies(u)
	if err != nil {
		return 0, nil, err
	}
	if sumTallies(staged).Jobs == last-u.start+1 {
		return last + 1, nil, nil // There is no gap and no reservation.
	}
	taken, reservations, err := t.listBunches(u.batchID, u.ids())
	if err != nil {
		return 0, nil, err
	}
	var forRetries []bunchRow
	for _, b := range reservations {
		switch {
		case b.state == bunchReservedForRetry:
			forRetries = append(forRetries, b)
		case b.hasContentOf(p):
			return b.ids.First, &b, nil
		case t.db.mayEvict(&b):
			return last + 1, &b, nil
		default:
			taken = append(taken, b.ids)
		}
	}
	return chooseIDs(u, p, last, idset.New(taken), forRetries), nil, nil
}

// chooseIDs returns the first id for a plan in an update that has gaps. last is the update's highest id that is
// in use, and forRetries are the ids that are kept for the retries of failed requests.
func chooseIDs(u *updateRow, p *plan.Plan, last int64, taken idset.Set, forRetries []bunchRow) int64 {
	// A retry gets the ids that it had.
	own := slices.IndexFunc(forRetries, func(b bunchRow) bool { return b.hasContentOf(p) })
	if own >= 0 {
		return forRetries[own].ids.First
	}
	// Another request gets such ids if it fills them exactly, and has no parent that could have a higher id.
	sameSize := slices.IndexFunc(forRetries, func(b bunchRow) bool { return b.ids.Len() == p.Len })
	if sameSize >= 0 && !p.MayWaitOutside() {
		return forRetries[sameSize].ids.First
	}
	// Otherwise it follows the highest id, if there is room.
	if last+p.Len <= u.ids().Last {
		return last + 1
	}
	// As a last resort it takes the first gap that is large enough, even one that is kept for a retry.
	for _, gap := range (idset.Set{u.ids()}).Without(taken) {
		if gap.Len() >= p.Len {
			return gap.First
		}
	}
	return last + 1 // It fits nowhere, and findRoom refuses it.
}

// usableParents returns the jobs that a bunch at the target may wait for. known is as for stagedIDs.
func (t *tx) usableParents(target Target, known idset.Set) (idset.Set, error) {
	b, err := t.batch(target.BatchID, unlocked)
	if err != nil {
		return nil, err
	}
	visible, err := t.visibleIDs(b)
	if err != nil || target.update == nil {
		return visible, err
	}
	staged, err := t.stagedIDs(target.update, known)
	return idset.New(append(visible, staged...)), err
}

// CheckParents returns the error that a bunch which is committed at once would get for its parents.
func (d *DB) CheckParents(ctx context.Context, target Target, l *plan.Layout) error {
	if target.BatchID == 0 || target.update != nil || len(l.Outside) == 0 {
		return nil
	}
	return d.read(ctx, func(t *tx) error {
		visible, err := t.usableParents(target, nil)
		if err != nil {
			return err
		}
		return requireCommitted(l.Outside, visible)
	})
}
