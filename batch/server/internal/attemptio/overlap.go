package attemptio

import (
	"context"
	"iter"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/decode"
	"example.com/sheaf/batch/rules/overlap"
	"example.com/sheaf/batch/rules/plan"
	"example.com/sheaf/db"
)

// OverlapSpecs yields what the check for overlapping files needs of each job, or whole array, of a
// bunch. Its errors are for SpecError.
func (s *Store) OverlapSpecs(ctx context.Context, batchID int64, staged db.StagedBunch) iter.Seq2[overlap.Spec, error] {
	return func(yield func(overlap.Spec, error) bool) {
		bunch, err := s.openBunch(ctx, batchID, staged.Object, staged.IDs)
		if err != nil {
			yield(overlap.Spec{}, err)
			return
		}
		for id := staged.IDs.First; id <= staged.IDs.Last; {
			spec, err := bunch.overlapSpec(ctx, id)
			if !yield(spec, err) || err != nil {
				return
			}
			id = spec.IDs.Last + 1
		}
	}
}

// overlapSpec reads the job, or the whole array, that starts at an id.
func (b *openedBunch) overlapSpec(ctx context.Context, id int64) (overlap.Spec, error) {
	start := b.ids.First
	offset := int(id - start)
	stored, err := b.Job(ctx, offset)
	if err != nil {
		return overlap.Spec{}, err
	}
	spec, err := decode.Spec(stored.Spec)
	if err != nil {
		return overlap.Spec{}, damaged(err)
	}
	parents, err := plan.UnpackParents(stored.Parents)
	if err != nil {
		return overlap.Spec{}, damaged(err)
	}
	count := int64(1)
	if spec.Array != nil {
		if stored.Item != nil {
			spec.Array.Items, err = b.itemsFrom(ctx, offset)
			if err != nil {
				return overlap.Spec{}, err
			}
		}
		count = max(1, spec.Array.Len())
	}
	result := overlap.Spec{
		IDs:         batch.IDRange{First: id, Last: id + count - 1},
		Name:        spec.Label(),
		Parents:     parents.Shared(start),
		EachParents: parents.Each(start, 0),
	}
	if !spec.IsFromHail() {
		result.Files = overlap.FilesOf(spec)
		result.KeepsFiles = spec.KeepsScratchFiles()
	}
	return result, nil
}

// itemsFrom returns the items of the array that starts at an offset. They are stored apart from its spec.
func (b *openedBunch) itemsFrom(ctx context.Context, first int) (batch.Items, error) {
	var items batch.Items
	for offset := first; offset < b.Jobs(); offset++ {
		job, err := b.Job(ctx, offset)
		if err != nil {
			return nil, err
		}
		if job.Index != len(items) {
			break
		}
		items = append(items, job.Item)
	}
	return items, nil
}
