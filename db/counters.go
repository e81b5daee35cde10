package db

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"example.com/sheaf/batch/rules/jobgroup"
	"example.com/sheaf/batch/rules/plan"
)

const stagingShards = 16

// tallies is counters by group and pool. Here a group always has its id in the batch.
type tallies = map[plan.Bucket]plan.Tally

func (b placedBunch) tallies() tallies {
	placed := make(tallies, len(b.Layout.Tallies))
	for bucket, tally := range b.Layout.Tallies {
		bucket.Group = jobgroup.Ref{ID: bucket.Group.In(b.update.startGroup)}
		placed[bucket] = placed[bucket].Plus(tally)
	}
	return placed
}

var tallyColumns = []string{"n_jobs", "n_ready", "ready_mcpu", "n_ready_cancellable", "ready_cancellable_mcpu"}

func tallyFields(t *plan.Tally) args {
	return args{&t.Jobs, &t.Ready, &t.ReadyMcpu, &t.ReadyCancellable, &t.ReadyCancellableMcpu}
}

func sumTallies(byPool tallies) (total plan.Tally) {
	for _, t := range byPool {
		total = total.Plus(t)
	}
	return total
}

// addTallies adds one row for each bucket, in order, so that two transactions lock them alike.
// The extra counters go in the first row, and are 0 in the others.
func (r *valueRows) addTallies(key args, byPool tallies, extra ...any) *valueRows {
	inOrder := func(a, b plan.Bucket) int {
		return cmp.Or(cmp.Compare(a.Group.ID, b.Group.ID), cmp.Compare(a.Pool, b.Pool))
	}
	zeros := slices.Repeat(args{int64(0)}, len(extra))
	for _, bucket := range slices.SortedFunc(maps.Keys(byPool), inOrder) {
		n := byPool[bucket]
		r.add(slices.Concat(key, args{bucket.Group.ID, bucket.Pool, n.Jobs, n.Ready, n.ReadyMcpu, n.ReadyCancellable, n.ReadyCancellableMcpu}, extra)...)
		extra = zeros
	}
	return r
}

// bunchCounts counts the bunches of an open update.
type bunchCounts struct {
	all int64
	// linked is those with a parent in an earlier update, and mayOverlap those whose Plan.MayOverlap.
	linked, mayOverlap int64
}

func (t *tx) addStaged(b placedBunch) error {
	u, l := b.update, b.Layout
	linked := len(l.Outside) > 0 && l.Outside[0].First < u.start
	counters := append(slices.Clip(tallyColumns), "n_bunches", "n_linked", "n_may_overlap")
	rows := &valueRows{table: "staging_counters", columns: "batch_id, update_id, shard, group_id, pool, " + strings.Join(counters, ", ")}
	key := args{u.batchID, u.id, rand.IntN(stagingShards)}
	rows.addTallies(key, b.tallies(), int64(1), flag(linked), flag(b.Plan.MayOverlap()))
	return t.insertAll(rows, t.onDuplicate(rows.table, "batch_id", counters...))
}

// addCommitted adds to the counters of the batches with these ids.
func (t *tx) addCommitted(byBatch map[int64]tallies) error {
	rows := &valueRows{table: "batch_counters", columns: "batch_id, group_id, pool, " + strings.Join(tallyColumns, ", ")}
	for batchID, byPool := range byBatch {
		rows.addTallies(args{batchID}, byPool)
	}
	return t.insertAll(rows, t.onDuplicate(rows.table, "batch_id", tallyColumns...))
}

// stagedTallies sums an open update's shards.
func (t *tx) stagedTallies(u *updateRow) (tallies, bunchCounts, error) {
	const source = "n_bunches, n_linked, n_may_overlap FROM staging_counters WHERE batch_id = ? AND update_id = ?"
	return t.readTallies(source, u.batchID, u.id)
}

func (t *tx) committedTallies(batchID int64) (tallies, error) {
	byPool, _, err := t.readTallies("0, 0, 0 FROM batch_counters WHERE batch_id = ?", batchID)
	return byPool, err
}

func (t *tx) readTallies(countsAndSource string, values ...any) (byPool tallies, bunches bunchCounts, err error) {
	byPool = tallies{}
	var bucket plan.Bucket
	var row plan.Tally
	var n bunchCounts
	fields := slices.Concat(args{&bucket.Group.ID, &bucket.Pool}, tallyFields(&row), args{&n.all, &n.linked, &n.mayOverlap})
	err = t.each("SELECT group_id, pool, "+strings.Join(tallyColumns, ", ")+", "+countsAndSource, values, fields, func() error {
		byPool[bucket] = byPool[bucket].Plus(row)
		bunches.all += n.all
		bunches.linked += n.linked
		bunches.mayOverlap += n.mayOverlap
		return nil
	})
	return byPool, bunches, err
}

func (t *tx) clearStaged(u *updateRow) error {
	return t.exec("DELETE FROM staging_counters WHERE batch_id = ? AND update_id = ?", u.batchID, u.id)
}
