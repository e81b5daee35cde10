package app

import (
	"context"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/validate"
	"example.com/sheaf/db"
)

// CreateUser is for administrators.
func (s *App) CreateUser(ctx context.Context, c *Caller, user batch.NewUser, idempotencyKey string) (reply Reply[batch.User], err error) {
	key := keyFor(c, idempotencyKey, 0, "users", user)
	reply.Replayed, err = s.adminOnce(ctx, c, key, func() error { return s.db.CreateUser(ctx, user, key) })
	if err == nil {
		reply.Body, err = s.db.User(ctx, user.Name)
	}
	return reply, err
}

func (s *App) adminOnce(ctx context.Context, c *Caller, key *db.Key, write func() error) (replayed bool, err error) {
	if err := c.requireAdmin(); err != nil {
		return false, err
	}
	receipt, err := s.onceByKey(ctx, key, func() (db.Receipt, error) { return db.Receipt{}, write() })
	return receipt.Replayed, err
}

// Users is for administrators.
func (s *App) Users(ctx context.Context, c *Caller) ([]batch.User, error) {
	if err := c.requireAdmin(); err != nil {
		return nil, err
	}
	return s.db.Users(ctx)
}

// User returns the caller or, for an administrator, anyone.
func (s *App) User(ctx context.Context, c *Caller, name string) (batch.User, error) {
	if err := c.requireSelfOrAdmin(name); err != nil {
		return batch.User{}, err
	}
	return s.db.User(ctx, name)
}

// ChangeUser is for administrators.
func (s *App) ChangeUser(ctx context.Context, c *Caller, name string, change batch.UserChange) (batch.User, error) {
	if err := c.requireAdmin(); err != nil {
		return batch.User{}, err
	}
	if err := s.db.ChangeUser(ctx, name, change); err != nil {
		return batch.User{}, err
	}
	return s.db.User(ctx, name)
}

// CreateProject is for administrators.
func (s *App) CreateProject(ctx context.Context, c *Caller, project batch.NewProject, idempotencyKey string) (reply Reply[batch.Project], err error) {
	key := keyFor(c, idempotencyKey, 0, "projects", project)
	reply.Replayed, err = s.adminOnce(ctx, c, key, func() error { return s.db.CreateProject(ctx, project, key) })
	if err == nil {
		reply.Body, err = s.Project(ctx, c, project.Name)
	}
	return reply, err
}

// Projects lists the caller's projects or, for an administrator, all.
func (s *App) Projects(ctx context.Context, c *Caller) ([]batch.Project, error) {
	return s.db.Projects(ctx, c.scope())
}

// Project returns a project that the caller sees.
func (s *App) Project(ctx context.Context, c *Caller, name string) (batch.Project, error) {
	p, err := s.project(ctx, c, name)
	if err != nil {
		return batch.Project{}, err
	}
	found, err := s.db.Projects(ctx, []int64{p.ProjectID})
	if err != nil {
		return batch.Project{}, err
	}
	if len(found) == 0 {
		return batch.Project{}, noProject(name)
	}
	return found[0], nil
}

func noProject(name string) error {
	return batch.Errorf(batch.CodeNotFound, "there is no project %s among yours", batch.Quote(name))
}

// editProject lets an administrator make a change, and returns the project afterwards.
func (s *App) editProject(ctx context.Context, c *Caller, name string, edit func() error) (batch.Project, error) {
	if err := c.requireAdmin(); err != nil {
		return batch.Project{}, err
	}
	if err := edit(); err != nil {
		return batch.Project{}, err
	}
	return s.Project(ctx, c, name)
}

// ChangeProject is for administrators. For a retention, it says how many batches are past it.
func (s *App) ChangeProject(ctx context.Context, c *Caller, name string, change batch.ProjectChange) (batch.Project, error) {
	return s.changeProject(ctx, c, name, change, s.db.ChangeProject)
}

// DryRunProjectChange is ChangeProject, but leaves the project as it is.
func (s *App) DryRunProjectChange(ctx context.Context, c *Caller, name string, change batch.ProjectChange) (batch.Project, error) {
	return s.changeProject(ctx, c, name, change, s.db.CheckProjectChange)
}

func (s *App) changeProject(ctx context.Context, c *Caller, name string, change batch.ProjectChange,
	apply func(context.Context, string, batch.ProjectChange) error,
) (batch.Project, error) {
	var nPastRetention *int64
	project, err := s.editProject(ctx, c, name, func() error {
		if change.NoSpendingLimit && change.SpendingLimit != nil {
			return validate.Invalidf("/no_spending_limit", "contradicts spending_limit; give one")
		}
		if change.Retention != nil {
			// They are counted first, because housekeeping may start on them as soon as the change is made.
			n, err := s.db.CountPastRetention(ctx, name, *change.Retention)
			if err != nil {
				return err
			}
			nPastRetention = &n
		}
		return apply(ctx, name, change)
	})
	project.NPastRetention = nPastRetention
	return project, err
}

// SetMember is for administrators.
func (s *App) SetMember(ctx context.Context, c *Caller, project, user string, member bool) (batch.Project, error) {
	return s.editProject(ctx, c, project, func() error { return s.db.SetMember(ctx, project, user, member) })
}

// SetGrant is for administrators. Taking a grant away does not touch jobs that were accepted with it.
func (s *App) SetGrant(ctx context.Context, c *Caller, project string, grant batch.Grant, granted bool) (batch.Project, error) {
	return s.editProject(ctx, c, project, func() error {
		if err := validate.ResourceName(grant.Name); err != nil {
			return err
		}
		return s.db.SetGrant(ctx, project, grant, granted)
	})
}
