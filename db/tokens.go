package db

import (
	"context"

	"example.com/sheaf/batch"
)

func (t *tx) insertToken(userID int64, name string, hash []byte, now int64) (int64, error) {
	return t.Insert("INSERT INTO tokens (user_id, hash, name, created_at) VALUES (?, ?, ?, ?)", userID, hash, name, now)
}

// CreateToken stores a token's hash. The salt goes only into the receipt.
func (d *DB) CreateToken(ctx context.Context, user, name string, hash []byte, salt string, key *Key) (receipt Receipt, err error) {
	receipt = Receipt{Salt: salt, CreatedAt: d.now()}
	err = d.write(ctx, func(t *tx) error {
		userID, err := t.require("user", user)
		if err != nil {
			return err
		}
		receipt.TokenID, err = t.insertToken(userID, name, hash, receipt.CreatedAt)
		if err != nil {
			return err
		}
		return t.insertKey(key, receipt)
	})
	return receipt, err
}

// Tokens lists a user's tokens, revoked ones too, oldest first.
func (d *DB) Tokens(ctx context.Context, user string) (tokens []batch.Token, err error) {
	tokens = []batch.Token{}
	err = d.read(ctx, func(t *tx) error {
		userID, err := t.require("user", user)
		if err != nil {
			return err
		}
		var token batch.Token
		var createdAt int64
		var revokedAt *int64
		return t.Each("SELECT id, name, created_at, revoked_at FROM tokens WHERE user_id = ? ORDER BY id", args{userID},
			args{&token.ID, &token.Name, &createdAt, &revokedAt}, func() error {
				token.CreatedAt, token.RevokedAt = timeOf(createdAt), optionalTime(revokedAt)
				tokens = append(tokens, token)
				return nil
			})
	})
	return tokens, err
}

// RevokeToken ends one of a user's tokens. Revoking it again changes nothing.
func (d *DB) RevokeToken(ctx context.Context, user string, id int64) error {
	return d.write(ctx, func(t *tx) error {
		userID, err := t.require("user", user)
		if err != nil {
			return err
		}
		n, err := t.ExecCount("UPDATE tokens SET revoked_at = COALESCE(revoked_at, ?) WHERE id = ? AND user_id = ?", d.now(), id, userID)
		if err == nil && n == 0 {
			return batch.Errorf(batch.CodeNotFound, "the user %s has no token %d", batch.Quote(user), id)
		}
		return err
	})
}
