package app

import (
	"context"

	"example.com/sheaf/batch"
	"example.com/sheaf/db"
)

// CreateUser is for administrators.
func (a *App) CreateUser(
	ctx context.Context, c *Caller, user batch.NewUser, idempotencyKey string,
) (Reply[batch.User], error) {
	if err := c.requireAdmin(); err != nil {
		return Reply[batch.User]{}, err
	}
	key := keyFor(c, idempotencyKey, 0, "users", user)
	receipt, err := a.onceByKey(ctx, key, func() (db.Receipt, error) {
		return db.Receipt{}, a.db.CreateUser(ctx, user, key)
	})
	if err != nil {
		return Reply[batch.User]{}, err
	}
	created, err := a.db.User(ctx, user.Name)
	return Reply[batch.User]{Body: created, Replayed: receipt.Replayed}, err
}

// Users is for administrators.
func (a *App) Users(ctx context.Context, c *Caller) ([]batch.User, error) {
	if err := c.requireAdmin(); err != nil {
		return nil, err
	}
	return a.db.Users(ctx)
}

// User returns the caller or, for an administrator, anyone.
func (a *App) User(ctx context.Context, c *Caller, name string) (batch.User, error) {
	if err := c.requireSelfOrAdmin(name); err != nil {
		return batch.User{}, err
	}
	return a.db.User(ctx, name)
}

// ChangeUser is for administrators.
func (a *App) ChangeUser(ctx context.Context, c *Caller, name string, change batch.UserChange) (batch.User, error) {
	if err := c.requireAdmin(); err != nil {
		return batch.User{}, err
	}
	if err := a.db.ChangeUser(ctx, name, change); err != nil {
		return batch.User{}, err
	}
	return a.db.User(ctx, name)
}
