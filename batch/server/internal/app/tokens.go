package app

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/server/internal/attemptio"
	"example.com/sheaf/db"
)

// hashToken is a fast hash. A token is long and random, so that protects it as well as a slow one would.
func hashToken(token string) []byte {
	sum := sha256.Sum256([]byte(token))
	return sum[:]
}

// deriveToken lets a retry get the same token back although only its hash is stored: that takes
// both the salt, which is in the database, and the parent token, which is not.
func deriveToken(parent, salt string) string {
	return attemptio.DeriveToken(parent, salt)
}

// RandomToken returns a new token, which is not yet in force.
func RandomToken() string { return deriveToken(rand.Text(), rand.Text()) }

// Authenticate returns the holder of a token.
func (a *App) Authenticate(ctx context.Context, token string) (*Caller, error) {
	user, err := a.db.Authenticate(ctx, hashToken(token))
	if err != nil {
		return nil, err
	}
	if user == nil {
		return nil, batch.Errorf(batch.CodeUnauthenticated, "the token is unknown or revoked, or its user is disabled")
	}
	return newCaller(user, token), nil
}

// Bootstrap gives an empty database its first user and project, and reports whether it did. Only
// then does it call adminToken, which must have saved the token by the time it returns.
func (a *App) Bootstrap(ctx context.Context, adminToken func() (string, error)) (bool, error) {
	return a.db.Bootstrap(ctx, func() ([]byte, error) {
		token, err := adminToken()
		return hashToken(token), err
	})
}

// RecoverToken makes a token for a user. It checks no caller, since it is for whoever can open the database.
func (a *App) RecoverToken(ctx context.Context, user string) (string, error) {
	token := RandomToken()
	_, err := a.db.CreateToken(ctx, user, "recovered", hashToken(token), "", nil)
	return token, err
}

// CreateToken makes a token for the caller or, for an administrator, for anyone.
func (a *App) CreateToken(
	ctx context.Context, c *Caller, user string, request batch.NewToken, idempotencyKey string,
) (reply Reply[batch.Token], err error) {
	if err := c.requireSelfOrAdmin(user); err != nil {
		return reply, err
	}
	// The caller's token is part of the content, since no other could derive the same result.
	key := keyFor(c, idempotencyKey, 0, "tokens/"+user, request, hashToken(c.token))
	receipt, err := a.onceByKey(ctx, key, func() (db.Receipt, error) {
		salt := rand.Text()
		return a.db.CreateToken(ctx, user, request.Name, hashToken(deriveToken(c.token, salt)), salt, key)
	})
	if err != nil {
		return reply, err
	}
	token := batch.Token{
		ID:        receipt.TokenID,
		Name:      request.Name,
		Token:     deriveToken(c.token, receipt.Salt),
		CreatedAt: time.UnixMilli(receipt.CreatedAt).UTC(),
	}
	return Reply[batch.Token]{Body: token, Replayed: receipt.Replayed}, nil
}

// Tokens lists a user's tokens, without their secrets.
func (a *App) Tokens(ctx context.Context, c *Caller, user string) ([]batch.Token, error) {
	if err := c.requireSelfOrAdmin(user); err != nil {
		return nil, err
	}
	return a.db.Tokens(ctx, user)
}

// RevokeToken ends a token at once, on every server.
func (a *App) RevokeToken(ctx context.Context, c *Caller, user string, id int64) error {
	if err := c.requireSelfOrAdmin(user); err != nil {
		return err
	}
	return a.db.RevokeToken(ctx, user, id)
}

// Refresh authenticates the caller again, for a stream that may outlast its token or membership.
func (a *App) Refresh(ctx context.Context, c *Caller) (*Caller, error) {
	return a.Authenticate(ctx, c.token)
}
