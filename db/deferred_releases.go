package db

import (
	"encoding/binary"

	"example.com/sheaf/batch"
)

// One transaction releases at most ChildrenPerStep rows of children, and a background task releases the rest.
// The table deferred_credits keeps their parent completions meanwhile, in one row for each batch. Each is three
// varints: the first child, the number of children, and twice the number of parents beyond the first, plus 1 if any
// has failed.

func packCompletions(completions []parentCompletion) []byte {
	var packed []byte
	for _, completion := range completions {
		packed = binary.AppendUvarint(packed, uint64(completion.children.First))
		packed = binary.AppendUvarint(packed, uint64(completion.children.Len()))
		packed = binary.AppendUvarint(packed, uint64(2*(completion.count-1)+flag(completion.failed)))
	}
	return packed
}

func unpackCompletions(packed []byte) ([]parentCompletion, error) {
	var completions []parentCompletion
	for len(packed) > 0 {
		var fields [3]int64
		for i := range fields {
			n, size := binary.Uvarint(packed)
			if size <= 0 || n > 2*batch.MaxJobID {
				return nil, damaged("a batch's list of children to release", nil)
			}
			fields[i] = int64(n)
			packed = packed[size:]
		}
		completions = append(completions, parentCompletion{
			children: batch.IDRange{First: fields[0], Last: fields[0] + fields[1] - 1},
			count:    fields[2]/2 + 1,
			failed:   fields[2]%2 == 1,
		})
	}
	return completions, nil
}

func (t *tx) deferredCompletions(batchID int64) ([]parentCompletion, error) {
	var packed []byte
	_, err := t.One("SELECT credits FROM deferred_credits WHERE batch_id = ?", args{batchID}, &packed)
	if err != nil {
		return nil, err
	}
	return unpackCompletions(packed)
}

// takeDeferredCompletions returns the batch's deferred completions and removes them.
func (c *batchChange) takeDeferredCompletions() ([]parentCompletion, error) {
	completions, err := c.deferredCompletions(c.row.id)
	if err != nil || len(completions) == 0 {
		return nil, err
	}
	return completions, c.Exec("DELETE FROM deferred_credits WHERE batch_id = ?", c.row.id)
}

// deferCompletions leaves completions to the batch's background task.
func (c *batchChange) deferCompletions(completions []parentCompletion) error {
	if len(completions) == 0 {
		return nil
	}
	earlier, err := c.takeDeferredCompletions()
	if err != nil {
		return err
	}
	c.needsBackgroundTask = true
	packed := packCompletions(sumCompletions(append(earlier, completions...)))
	return c.Exec("INSERT INTO deferred_credits (batch_id, credits) VALUES (?, ?)", c.row.id, packed)
}

// releaseStep applies some deferred completions, and reports whether there were any.
func (t *tx) releaseStep(b *batchRow) (bool, error) {
	c := t.beginChange(b)
	completions, err := c.takeDeferredCompletions()
	if err != nil || len(completions) == 0 {
		return false, err
	}
	if err := c.applyCompletions(completions); err != nil {
		return false, err
	}
	return true, c.save()
}
