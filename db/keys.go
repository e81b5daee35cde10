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
	// Hash covers the user, the path and the key; Digest covers the request's content.
	Hash, Digest [sha256.Size]byte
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

	Replayed bool `json:"-"`
}

// Reply is the update that the write opened, added to or committed.
func (r Receipt) Reply() batch.Update {
	r.StartGroupID = r.StartGroup
	return r.Update
}

// ErrKeyTaken means that a twin of the request finished first. Replay has its receipt.
var ErrKeyTaken = batch.Errorf(batch.CodeUnavailable, "another request with this Idempotency-Key finished first; send the request again")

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

// keyLookup is a key and what is stored under it, if anything.
type keyLookup struct {
	key             *Key
	digest, receipt []byte
}

// lookUpKeys needs keys of one batch.
func (t *tx) lookUpKeys(all []*keyLookup) error {
	values := args{all[0].key.BatchID}
	for _, l := range all {
		values = append(values, l.key.Hash[:])
	}
	var hash, digest, receipt []byte
	return t.Each("SELECT hash, digest, receipt FROM request_keys WHERE batch_id = ? AND hash IN ("+repeated("?", len(all))+")", values,
		args{&hash, &digest, &receipt}, func() error {
			for _, l := range all {
				if bytes.Equal(hash, l.key.Hash[:]) {
					l.digest, l.receipt = digest, receipt
				}
			}
			return nil
		})
}

// Replay returns the receipt of an earlier request with this key, or nil if there was none.
func (d *DB) Replay(ctx context.Context, key *Key) (_ *Receipt, err error) {
	l := &keyLookup{key: key}
	switch {
	case key == nil:
	case key.BatchID == 0:
		err = readTogether(d, &d.keyLookups, l, (*tx).lookUpKeys)
	default:
		err = d.read(ctx, func(t *tx) error { return t.lookUpKeys([]*keyLookup{l}) })
	}
	if err != nil || l.digest == nil {
		return nil, err
	}
	if !bytes.Equal(l.digest, key.Digest[:]) {
		return nil, batch.Errorf(batch.CodeKeyReused, "this Idempotency-Key was used before with other content; send the same request, or use a new key")
	}
	receipt := &Receipt{Replayed: true}
	if err := json.Unmarshal(l.receipt, receipt); err != nil {
		return nil, damaged("the record of this Idempotency-Key", err)
	}
	return receipt, nil
}

// ReplayBunch is Replay for a bunch, which is also recognised by its own ids and content.
func (d *DB) ReplayBunch(ctx context.Context, batchID int64, p *plan.Plan, key *Key) (*Receipt, error) {
	receipt, err := d.Replay(ctx, key)
	if receipt != nil || err != nil || p.FirstID == 0 {
		return receipt, err
	}
	err = d.read(ctx, func(t *tx) error {
		var updateID int64
		found, err := t.One(`SELECT b.update_id FROM bunches b JOIN updates u ON u.batch_id = b.batch_id AND u.update_id = b.update_id
			WHERE b.batch_id = ? AND b.start_job_id = ? AND b.digest = ? AND b.state = ? AND u.state IN (?, ?)`,
			args{batchID, p.FirstID, p.Digest[:], bunchWhole, lifecycle.UpdateOpen, lifecycle.UpdateCommitted}, &updateID)
		if found {
			receipt = &Receipt{Update: batch.Update{BatchID: batchID, UpdateID: updateID, StartJobID: p.FirstID, NJobs: p.Len}, Replayed: true}
		}
		return err
	})
	if err == nil && receipt != nil && key != nil {
		// A new key is bound to this content too. If a twin has just done that, all is well.
		err = d.write(ctx, func(t *tx) error { return t.insertKey(key, *receipt) })
		if errors.Is(err, ErrKeyTaken) {
			return d.Replay(ctx, key)
		}
	}
	return receipt, err
}
