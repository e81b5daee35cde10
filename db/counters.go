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

// Jobs are counted by job group and pool: those of an open update in the table staging_counters, and committed
// ones in batch_counters. So a commit and the scheduler never have to count rows.

// stagingShards spreads an update's staging counters over rows, so that bunches that arrive together seldom wait
// for each other's lock.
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

func sumTallies(byBucket tallies) (total plan.Tally) {
	for _, tally := range byBucket {
		total = total.Plus(tally)
	}
	return total
}

// addTallies adds one row for each bucket, in order, so that two transactions lock them alike. The extra counters
// go in the first row, and are 0 in the others.
func (r *valueRows) addTallies(key args, byBucket tallies, extra ...any) {
	inOrder := func(a, b plan.Bucket) int {
		return cmp.Or(cmp.Compare(a.Group.ID, b.Group.ID), cmp.Compare(a.Pool, b.Pool))
	}
	zeros := slices.Repeat(args{int64(0)}, len(extra))
	for _, bucket := range slices.SortedFunc(maps.Keys(byBucket), inOrder) {
		n := byBucket[bucket]
		values := args{bucket.Group.ID, bucket.Pool, n.Jobs, n.Ready, n.ReadyMcpu, n.ReadyCancellable, n.ReadyCancellableMcpu}
		r.add(slices.Concat(key, values, extra)...)
		extra = zeros
	}
}

// bunchCounts counts the bunches of an open update.
type bunchCounts struct {
	all int64
	// linked counts those with a parent in an earlier update.
	linked int64
	// mayOverlap counts those for which Plan.MayOverlap is true.
	mayOverlap int64
}

// addStaged adds a bunch to the staging counters of its update.
func (t *tx) addStaged(b placedBunch) error {
	outsideParents := b.Layout.Outside
	linked := len(outsideParents) > 0 && outsideParents[0].First < b.update.start
	counters := append(slices.Clip(tallyColumns), "n_bunches", "n_linked", "n_may_overlap")
	rows := &valueRows{
		table:   "staging_counters",
		columns: "batch_id, update_id, shard, group_id, pool, " + strings.Join(counters, ", "),
	}
	key := args{b.update.batchID, b.update.id, rand.IntN(stagingShards)}
	rows.addTallies(key, b.tallies(), int64(1), flag(linked), flag(b.Plan.MayOverlap()))
	return t.insertAll(rows, t.OnDuplicate(rows.table, "batch_id", counters...))
}

// addCommitted adds to the counters of the batches with these ids.
func (t *tx) addCommitted(byBatch map[int64]tallies) error {
	rows := &valueRows{table: "batch_counters", columns: "batch_id, group_id, pool, " + strings.Join(tallyColumns, ", ")}
	for batchID, byBucket := range byBatch {
		rows.addTallies(args{batchID}, byBucket)
	}
	return t.insertAll(rows, t.OnDuplicate(rows.table, "batch_id", tallyColumns...))
}

// stagedTallies sums an open update's shards.
func (t *tx) stagedTallies(u *updateRow) (tallies, bunchCounts, error) {
	const source = "n_bunches, n_linked, n_may_overlap FROM staging_counters WHERE batch_id = ? AND update_id = ?"
	return t.readTallies(source, u.batchID, u.id)
}

func (t *tx) committedTallies(batchID int64) (tallies, error) {
	byBucket, _, err := t.readTallies("0, 0, 0 FROM batch_counters WHERE batch_id = ?", batchID)
	return byBucket, err
}

// readTallies sums rows of either table. source is the end of the query, from the three columns of bunchCounts on.
func (t *tx) readTallies(source string, values ...any) (tallies, bunchCounts, error) {
	byBucket := tallies{}
	var total, bunches bunchCounts
	var bucket plan.Bucket
	var tally plan.Tally
	query := "SELECT group_id, pool, " + strings.Join(tallyColumns, ", ") + ", " + source
	fields := slices.Concat(
		args{&bucket.Group.ID, &bucket.Pool},
		tallyFields(&tally),
		args{&bunches.all, &bunches.linked, &bunches.mayOverlap})
	err := t.Each(query, values, fields, func() error {
		byBucket[bucket] = byBucket[bucket].Plus(tally)
		total.all += bunches.all
		total.linked += bunches.linked
		total.mayOverlap += bunches.mayOverlap
		return nil
	})
	return byBucket, total, err
}

func (t *tx) clearStaged(u *updateRow) error {
	return t.Exec("DELETE FROM staging_counters WHERE batch_id = ? AND update_id = ?", u.batchID, u.id)
}
