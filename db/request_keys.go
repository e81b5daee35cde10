package db

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/plan"
)

// Key is a request's Idempotency-Key. A nil *Key stands for a request without one.
type Key struct {
	// BatchID is the batch in the request's path, or 0.
	BatchID int64
	// Hash covers the user, the path and the key.
	Hash [sha256.Size]byte
	// Digest covers the request's content.
	Digest [sha256.Size]byte
}

// Receipt is what a write gave out: enough, with the request itself, to give its reply again.
// It is stored as JSON.
type Receipt struct {
	batch.Update
	StartGroup  int64  `json:"start_group,omitempty"`
	NReady      int64  `json:"n_ready,omitempty"`
	NRerun      int64  `json:"n_rerun,omitempty"`
	Project     string `json:"project,omitempty"`
	TokenID     int64  `json:"token_id,omitempty"`
	Salt        string `json:"salt,omitempty"`
	CreatedAt   int64  `json:"created_at,omitempty"`
	CommittedAt int64  `json:"committed_at,omitempty"`

	// Replayed is true if an earlier request did the work.
	Replayed bool `json:"-"`
}

// Reply is the update that the write opened, added to or committed.
func (r Receipt) Reply() batch.Update {
	r.StartGroupID = r.StartGroup
	return r.Update
}

// ErrKeyTaken means that a duplicate of the request finished first. Replay has its receipt.
var ErrKeyTaken = batch.Errorf(batch.CodeUnavailable,
	"another request with this Idempotency-Key finished first; send the request again")

// insertKey records the key in the transaction that does the request's work, so a refusal leaves none.
func (t *tx) insertKey(key *Key, receipt Receipt) error {
	return t.insertKeys([]*Key{key}, []Receipt{receipt})
}

func (t *tx) insertKeys(keys []*Key, receipts []Receipt) error {
	rows := &valueRows{table: "request_keys", columns: "batch_id, hash, digest, receipt"}
	for i, key := range keys {
		if key == nil {
			continue
		}
		text, err := json.Marshal(receipts[i])
		if err != nil {
			return err
		}
		rows.add(key.BatchID, key.Hash[:], key.Digest[:], string(text))
	}
	err := t.insertAll(rows, "")
	if t.isDuplicate(err) {
		return ErrKeyTaken
	}
	return err
}

// storedKey is what is recorded under a key.
type storedKey struct{ digest, receipt []byte }

// readKeys returns the record of each key, or nil where there is none. The keys must be of one batch.
func (t *tx) readKeys(keys []*Key) ([]*storedKey, error) {
	query := "SELECT hash, digest, receipt FROM request_keys WHERE batch_id = ? AND hash IN (" +
		repeated("?", len(keys)) + ")"
	values := args{keys[0].BatchID}
	for _, key := range keys {
		values = append(values, key.Hash[:])
	}
	stored := make([]*storedKey, len(keys))
	var hash, digest, receipt []byte
	err := t.Each(query, values, args{&hash, &digest, &receipt}, func() error {
		for i, key := range keys {
			if bytes.Equal(hash, key.Hash[:]) {
				stored[i] = &storedKey{digest, receipt}
			}
		}
		return nil
	})
	return stored, err
}

// readKey shares its query with other requests if the key is of no batch, as are those of all creations.
func (d *DB) readKey(ctx context.Context, key *Key) (*storedKey, error) {
	if key.BatchID == 0 {
		return d.keyLookups.do(key)
	}
	stored, err := valueOf(ctx, d.read, func(t *tx) ([]*storedKey, error) { return t.readKeys([]*Key{key}) })
	if err != nil {
		return nil, err
	}
	return stored[0], nil
}

// Replay returns the receipt of an earlier request with this key, or nil if there was none.
func (d *DB) Replay(ctx context.Context, key *Key) (*Receipt, error) {
	if key == nil {
		return nil, nil
	}
	stored, err := d.readKey(ctx, key)
	if err != nil || stored == nil {
		return nil, err
	}
	if !bytes.Equal(stored.digest, key.Digest[:]) {
		return nil, batch.Errorf(batch.CodeKeyReused,
			"this Idempotency-Key was used before with other content; send the same request, or use a new key")
	}
	receipt := &Receipt{Replayed: true}
	if err := json.Unmarshal(stored.receipt, receipt); err != nil {
		return nil, damaged("the record of this Idempotency-Key", err)
	}
	return receipt, nil
}

// ReplayBunch is Replay for a bunch, which is also recognised by its own ids and content. A new key is then
// recorded for that content too.
func (d *DB) ReplayBunch(ctx context.Context, batchID int64, p *plan.Plan, key *Key) (*Receipt, error) {
	receipt, err := d.Replay(ctx, key)
	if err != nil || receipt != nil || !p.HasOwnIDs() {
		return receipt, err
	}
	receipt, err = valueOf(ctx, d.read, func(t *tx) (*Receipt, error) { return t.receiptOfSameBunch(batchID, p) })
	if err != nil || receipt == nil || key == nil {
		return receipt, err
	}
	err = d.write(ctx, func(t *tx) error { return t.insertKey(key, *receipt) })
	if errors.Is(err, ErrKeyTaken) {
		return d.Replay(ctx, key) // A duplicate request has just recorded it.
	}
	return receipt, err
}

// receiptOfSameBunch returns the receipt of a stored bunch with the plan's ids and content, or nil.
func (t *tx) receiptOfSameBunch(batchID int64, p *plan.Plan) (*Receipt, error) {
	const query = `SELECT b.update_id
		FROM bunches b JOIN updates u ON u.batch_id = b.batch_id AND u.update_id = b.update_id
		WHERE b.batch_id = ? AND b.start_job_id = ? AND b.digest = ? AND b.state = ? AND u.state IN (?, ?)`
	values := args{batchID, p.FirstID, p.Digest[:], bunchWhole, lifecycle.UpdateOpen, lifecycle.UpdateCommitted}
	update := batch.Update{BatchID: batchID, StartJobID: p.FirstID, NJobs: p.Len}
	found, err := t.One(query, values, &update.UpdateID)
	if err != nil || !found {
		return nil, err
	}
	return &Receipt{Update: update, Replayed: true}, nil
}
