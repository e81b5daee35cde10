package db

import (
	"cmp"
	"slices"
	"sort"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
)

// completionTotals is completions that ascend and do not overlap.
type completionTotals []parentCompletion

// sumCompletions adds overlapping completions up. Its cost follows the number of ranges, and not their lengths.
func sumCompletions(completions []parentCompletion) (totals completionTotals) {
	// A change is how the sums differ at an id, where a range starts or has just ended.
	type change struct{ id, count, failed int64 }
	changes := make([]change, 0, 2*len(completions))
	for _, completion := range completions {
		failed := flag(completion.failed)
		changes = append(changes,
			change{completion.children.First, completion.count, failed},
			change{completion.children.Last + 1, -completion.count, -failed})
	}
	slices.SortFunc(changes, func(a, b change) int { return cmp.Compare(a.id, b.id) })
	var sum change
	for _, next := range changes {
		if next.id > sum.id && sum.count > 0 {
			totals = totals.with(parentCompletion{batch.IDRange{First: sum.id, Last: next.id - 1}, sum.count, sum.failed > 0})
		}
		sum = change{next.id, sum.count + next.count, sum.failed + next.failed}
	}
	return totals
}

// with adds a completion for children above all others, and joins it to the last if they are alike.
func (t completionTotals) with(next parentCompletion) completionTotals {
	if len(t) == 0 {
		return completionTotals{next}
	}
	last := &t[len(t)-1]
	if last.children.Last+1 != next.children.First || last.count != next.count || last.failed != next.failed {
		return append(t, next)
	}
	last.children.Last = next.children.Last
	return t
}

// from drops the totals that end below id.
func (t completionTotals) from(id int64) completionTotals {
	i := sort.Search(len(t), func(i int) bool { return t[i].children.Last >= id })
	return t[i:]
}

// of returns the total for one child.
func (t completionTotals) of(childID int64) lifecycle.ParentsCompleted {
	t = t.from(childID)
	if len(t) == 0 || t[0].children.First > childID {
		return lifecycle.ParentsCompleted{}
	}
	return lifecycle.ParentsCompleted{Count: t[0].count, AnyFailed: t[0].failed}
}

// above returns the totals of the children whose ids are above id.
func (t completionTotals) above(id int64) completionTotals {
	rest := slices.Clone(t.from(id + 1))
	if len(rest) > 0 {
		rest[0].children.First = max(rest[0].children.First, id+1)
	}
	return rest
}

// cuts divides rows so that all the jobs of each have the same total.
func (t completionTotals) cuts() (all cuts) {
	for _, total := range t {
		all = all.around(total.children)
	}
	return all
}
