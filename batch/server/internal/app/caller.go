package app

import (
	"context"
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/db"
)

// Caller is the authenticated user behind one request.
type Caller struct {
	batch.User
	id int64
	// projectIDs and blocked have an entry for each of User.Projects.
	projectIDs []int64
	blocked    []db.BlockReason
	// drained is whether the queue was drained when the caller was read.
	drained bool
	// token is the secret with which the caller authenticated.
	token string
	// client and reason are set by SetReason.
	client, reason string
}

func newCaller(user *db.Caller, token string) *Caller {
	return &Caller{
		User:       user.User,
		id:         user.ID,
		projectIDs: user.ProjectIDs,
		blocked:    user.Blocked,
		drained:    user.Drained,
		token:      token,
	}
}

// SetReason says which program the caller is using, and why the caller makes this request. The
// request's writes enter the reason trail with both.
func (c *Caller) SetReason(client, reason string) {
	c.client = client
	c.reason = reason
}

func (c *Caller) actor() db.Actor {
	return db.Actor{User: c.Name, Client: c.client, Reason: c.reason}
}

func (c *Caller) sees(projectID int64) bool {
	return c.Admin || slices.Contains(c.projectIDs, projectID)
}

// scope is the ids of the projects that the caller sees, or nil for all.
func (c *Caller) scope() []int64 {
	if c.Admin {
		return nil
	}
	return c.projectIDs
}

func (c *Caller) requireAdmin() error {
	if !c.Admin {
		return batch.Errorf(batch.CodeForbidden, "only an administrator may do this")
	}
	return nil
}

func (c *Caller) requireSelfOrAdmin(user string) error {
	if c.Name == user {
		return nil
	}
	return c.requireAdmin()
}

// asMember checks that the batch is in one of the caller's projects.
func (a *App) asMember(ctx context.Context, c *Caller, batchID int64) (db.Owner, error) {
	owner, err := a.db.Owner(ctx, batchID)
	if err != nil {
		return db.Owner{}, err
	}
	if owner.Deleted || !c.sees(owner.ProjectID) {
		return db.Owner{}, db.NoBatch(batchID)
	}
	return owner, nil
}

// asOwner checks that the batch is the caller's own. It makes no exception for administrators, because a
// batch's jobs run with its owner's credentials.
func (a *App) asOwner(ctx context.Context, c *Caller, batchID int64) (db.Owner, error) {
	owner, err := a.asMember(ctx, c, batchID)
	if err != nil {
		return db.Owner{}, err
	}
	if owner.UserID != c.id {
		return db.Owner{}, batch.Errorf(batch.CodeForbidden,
			"only the owner of batch %d may do this, because its jobs run with the owner's credentials", batchID)
	}
	return owner, nil
}

// project returns a project that the caller sees, or one whose ProjectID is 0.
func (a *App) project(ctx context.Context, c *Caller, name string) (db.Owner, error) {
	if i := slices.Index(c.Projects, name); i >= 0 {
		return db.Owner{Project: name, ProjectID: c.projectIDs[i], Blocked: c.blocked[i]}, nil
	}
	if !c.Admin {
		return db.Owner{Project: name}, nil
	}
	id, blocked, err := a.db.ProjectID(ctx, name)
	return db.Owner{Project: name, ProjectID: id, Blocked: blocked}, err
}
