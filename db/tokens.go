package db

import (
	"bytes"
	"context"
	"slices"

	"example.com/sheaf/batch"
)

// Authenticate returns the holder of a token that is in force, or nil. It is not cached, so that
// revoking a token or a membership takes effect on every server at once. The result is shared and
// must not be changed.
func (d *DB) Authenticate(_ context.Context, tokenHash []byte) (*Caller, error) {
	return d.tokenLookups.do(tokenHash) // This calls tokenHolders.
}

// tokenHolders returns the holder of each token, or nil where the token is not in force.
func (t *tx) tokenHolders(hashes [][]byte) ([]*Caller, error) {
	distinct := slices.Clone(hashes)
	slices.SortFunc(distinct, bytes.Compare)
	distinct = slices.CompactFunc(distinct, bytes.Equal)
	found, err := t.users(userQuery{
		groupBy: "k.hash",
		from:    "tokens k JOIN users u ON u.id = k.user_id",
		rest: "WHERE k.hash IN (" + repeated("?", len(distinct)) + ")" +
			" AND k.revoked_at IS NULL AND NOT u.disabled ORDER BY k.hash",
	}, anys(distinct)...)
	if err != nil {
		return nil, err
	}
	holders := make([]*Caller, len(hashes))
	for i, hash := range hashes {
		for j := range found {
			if found[j].foundBy == string(hash) {
				holders[i] = &found[j]
				break
			}
		}
	}
	return holders, nil
}

func (t *tx) insertToken(userID int64, name string, hash []byte, now int64) (int64, error) {
	return t.Insert("INSERT INTO tokens (user_id, hash, name, created_at) VALUES (?, ?, ?, ?)", userID, hash, name, now)
}

// CreateToken stores a token's hash. The salt goes only into the receipt.
func (d *DB) CreateToken(ctx context.Context, user, name string, hash []byte, salt string, key *Key) (Receipt, error) {
	now := d.now()
	return valueOf(ctx, d.write, func(t *tx) (Receipt, error) {
		userID, err := t.requireID("user", user)
		if err != nil {
			return Receipt{}, err
		}
		id, err := t.insertToken(userID, name, hash, now)
		if err != nil {
			return Receipt{}, err
		}
		receipt := Receipt{TokenID: id, Salt: salt, CreatedAt: now}
		return receipt, t.insertKey(key, receipt)
	})
}

// Tokens lists a user's tokens, revoked ones too, oldest first.
func (d *DB) Tokens(ctx context.Context, user string) ([]batch.Token, error) {
	return valueOf(ctx, d.read, func(t *tx) ([]batch.Token, error) {
		userID, err := t.requireID("user", user)
		if err != nil {
			return nil, err
		}
		const query = "SELECT id, name, created_at, revoked_at FROM tokens WHERE user_id = ? ORDER BY id"
		tokens := []batch.Token{}
		var token batch.Token
		var createdAt int64
		var revokedAt *int64
		err = t.Each(query, args{userID}, args{&token.ID, &token.Name, &createdAt, &revokedAt}, func() error {
			token.CreatedAt = timeOf(createdAt)
			token.RevokedAt = optionalTime(revokedAt)
			tokens = append(tokens, token)
			return nil
		})
		return tokens, err
	})
}

// RevokeToken ends one of a user's tokens. Revoking it again changes nothing.
func (d *DB) RevokeToken(ctx context.Context, user string, id int64) error {
	return d.write(ctx, func(t *tx) error {
		userID, err := t.requireID("user", user)
		if err != nil {
			return err
		}
		const query = "UPDATE tokens SET revoked_at = COALESCE(revoked_at, ?) WHERE id = ? AND user_id = ?"
		n, err := t.ExecCount(query, d.now(), id, userID)
		if err != nil {
			return err
		}
		if n == 0 {
			return batch.Errorf(batch.CodeNotFound, "the user %s has no token %d", batch.Quote(user), id)
		}
		return nil
	})
}
