package db

import (
	"fmt"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
)

// A batch's jobs run with its owner's credentials, so none starts while the owner could not submit it. Nothing is
// stored for that: it is read from the tables users and members, and the jobs carry on once those allow it again.

// OwnerBar is why a batch's owner may not run jobs in its project, or 0.
type OwnerBar int

// These are the numbers that ownerBarColumn gives.
const (
	ownerDisabled  OwnerBar = 1
	ownerNotMember OwnerBar = 2
)

// ownerBarColumn is the OwnerBar of a batch b. An administrator may use any project.
var ownerBarColumn = fmt.Sprintf(`COALESCE((SELECT CASE WHEN u.disabled THEN %d WHEN u.is_admin THEN 0
	WHEN EXISTS (SELECT 1 FROM members m WHERE m.user_id = b.user_id AND m.project_id = b.project_id) THEN 0
	ELSE %d END FROM users u WHERE u.id = b.user_id), 0)`, ownerDisabled, ownerNotMember)

// String completes "the batch's owner".
func (bar OwnerBar) String() string {
	if bar == ownerDisabled {
		return "is disabled"
	}
	return "is no longer a member of its project"
}

func (t *tx) ownerBar(b *batchRow) (bar OwnerBar, err error) {
	_, err = t.One("SELECT "+ownerBarColumn+" FROM batches b WHERE b.id = ?", args{b.id}, &bar)
	return bar, err
}

// settledOwnerBar is ownerBar for a caller who will not look again. It waits for a change of the owner's rights that
// is under way, and any later change finds the batch in noteChangedRights.
func (t *tx) settledOwnerBar(b *batchRow) (OwnerBar, error) {
	if _, err := t.One("SELECT 1 FROM users WHERE id = ?"+t.LockClause(shared), args{b.userID}, new(int)); err != nil {
		return 0, err
	}
	return t.ownerBar(b)
}

// noteChangedRights follows a change that may set or lift the bar on a user's batches. It has the driver look at
// them again, and leaves those that are cancelled to haltIfOwnerBarred.
func (t *tx) noteChangedRights(userID int64) error {
	if _, err := t.One("SELECT 1 FROM users WHERE id = ?"+t.LockClause(exclusive), args{userID}, new(int)); err != nil {
		return err
	}
	active := "SELECT id FROM batches b" + t.UseIndex("batches", "batches_by_user") +
		" WHERE user_id = ? AND " + batchIsActive
	cancelled, err := column[int64](t, active+" AND cancelled", userID)
	if err != nil {
		return err
	}
	for _, batchID := range cancelled {
		if err := t.addBackgroundTask(batchID); err != nil {
			return err
		}
	}
	batchIDs, err := column[int64](t, active, userID)
	if err != nil {
		return err
	}
	return t.wakeDriver(batchIDs...)
}

// haltIfOwnerBarred applies lifecycle.OwnerBarred to a locked batch, and reports whether that changed it.
func (t *tx) haltIfOwnerBarred(b *batchRow) (bool, error) {
	if b.Step(lifecycle.OwnerBarred) == b.Batch {
		return false, nil
	}
	bar, err := t.settledOwnerBar(b)
	if err != nil || bar == 0 {
		return false, err
	}
	b.apply(lifecycle.OwnerBarred)
	detail := fmt.Sprintf("the cancel covers always_run jobs too, because the batch's owner %s", bar)
	b.recordAction(Actor{}, batch.ActCancel, noIDs, detail)
	return true, t.saveBatch(b)
}
