package db

import (
	"encoding/binary"

	"example.com/sheaf/batch"
)

// childrenToldPerStep is how many children one transaction tells that a parent has ended. A parent of a
// million would otherwise hold up the driver, and on SQLite every writer, for many seconds.
const childrenToldPerStep = 10_000

func creditsAbove(credits []parentCompletion, id int64) (rest []parentCompletion) {
	for _, c := range credits {
		c.children.First = max(c.children.First, id+1)
		if c.children.Len() > 0 {
			rest = append(rest, c)
		}
	}
	return rest
}

func (t *tx) deferredCredits(batchID int64) (credits []parentCompletion, err error) {
	var packed []byte
	_, err = t.one("SELECT credits FROM deferred_credits WHERE batch_id = ?", args{batchID}, &packed)
	for len(packed) > 0 {
		var fields [3]int64
		for i := range fields {
			n, size := binary.Uvarint(packed)
			if size <= 0 || n > batch.MaxJobID {
				return nil, damaged("a batch's list of children to release", nil)
			}
			fields[i], packed = int64(n), packed[size:]
		}
		credits = append(credits, parentCompletion{batch.IDRange{First: fields[0], Last: fields[0] + fields[1] - 1}, fields[2] == 1})
	}
	return credits, err
}

// takeDeferred returns the batch's deferred credits and removes them.
func (c *batchChange) takeDeferred() ([]parentCompletion, error) {
	credits, err := c.deferredCredits(c.row.id)
	if err != nil || len(credits) == 0 {
		return nil, err
	}
	return credits, c.exec("DELETE FROM deferred_credits WHERE batch_id = ?", c.row.id)
}

func (c *batchChange) deferCredits(credits []parentCompletion) error {
	if len(credits) == 0 {
		return nil
	}
	earlier, err := c.takeDeferred()
	if err != nil {
		return err
	}
	var packed []byte
	for _, credit := range append(earlier, credits...) {
		for _, n := range []int64{credit.children.First, credit.children.Len(), flag(credit.failed)} {
			packed = binary.AppendUvarint(packed, uint64(n))
		}
	}
	c.needsBackgroundTask = true
	return c.exec("INSERT INTO deferred_credits (batch_id, credits) VALUES (?, ?)", c.row.id, packed)
}

// releaseStep applies some deferred credits, and reports whether there were any.
func (t *tx) releaseStep(b *batchRow) (bool, error) {
	c := t.beginChange(b)
	credits, err := c.takeDeferred()
	if err != nil || len(credits) == 0 {
		return false, err
	}
	return true, firstError(func() error { return c.applyCredits(credits) }, c.save)
}
