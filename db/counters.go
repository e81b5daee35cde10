package db

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"example.com/sheaf/batch/plan"
)

const stagingShards = 16

// tallies is counters by pool.
type tallies = map[string]plan.Tally

var tallyColumns = []string{"n_jobs", "n_ready", "ready_mcpu", "n_ready_cancellable", "ready_cancellable_mcpu"}

func tallyFields(t *plan.Tally) args {
	return args{&t.Jobs, &t.Ready, &t.ReadyMcpu, &t.ReadyCancellable, &t.ReadyCancellableMcpu}
}

func sum(byPool tallies) (total plan.Tally) {
	for _, t := range byPool {
		total = total.Plus(t)
	}
	return total
}

// addTallies adds one row for each pool, in order, so that two transactions lock them alike.
func (r *valueRows) addTallies(key args, byPool tallies, extra ...any) *valueRows {
	for _, pool := range slices.Sorted(maps.Keys(byPool)) {
		n := byPool[pool]
		r.add(slices.Concat(key, args{pool, n.Jobs, n.Ready, n.ReadyMcpu, n.ReadyCancellable, n.ReadyCancellableMcpu}, extra)...)
	}
	return r
}

func (t *tx) addStaged(u *updateRow, l *plan.Layout) error {
	linked := len(l.Outside) > 0 && l.Outside[0].First < u.start
	counters := append(slices.Clip(tallyColumns), "n_linked")
	rows := &valueRows{table: "staging_counters", columns: "batch_id, update_id, group_id, shard, pool, " + strings.Join(counters, ", ")}
	rows.addTallies(args{u.batchID, u.id, 0, rand.IntN(stagingShards)}, l.Tallies, flag(linked))
	return t.insertAll(rows, t.onDuplicate(rows.table, "batch_id", counters...))
}

// addCommitted adds to the counters of the batches with these ids.
func (t *tx) addCommitted(byBatch map[int64]tallies) error {
	rows := &valueRows{table: "batch_counters", columns: "batch_id, group_id, pool, " + strings.Join(tallyColumns, ", ")}
	for batchID, byPool := range byBatch {
		rows.addTallies(args{batchID, 0}, byPool)
	}
	return t.insertAll(rows, t.onDuplicate(rows.table, "batch_id", tallyColumns...))
}

// staged sums an open update's shards, and reports whether it has parents in earlier updates.
func (t *tx) staged(u *updateRow) (byPool tallies, linked bool, err error) {
	return t.readTallies("n_linked FROM staging_counters WHERE batch_id = ? AND update_id = ?", u.batchID, u.id)
}

func (t *tx) committedTallies(batchID int64) (tallies, error) {
	byPool, _, err := t.readTallies("0 FROM batch_counters WHERE batch_id = ?", batchID)
	return byPool, err
}

func (t *tx) readTallies(linkedAndSource string, values ...any) (byPool tallies, linked bool, err error) {
	byPool = tallies{}
	var pool string
	var row plan.Tally
	var nLinked int64
	err = t.each("SELECT pool, "+strings.Join(tallyColumns, ", ")+", "+linkedAndSource, values,
		slices.Concat(args{&pool}, tallyFields(&row), args{&nLinked}), func() error {
			byPool[pool], linked = byPool[pool].Plus(row), linked || nLinked > 0
			return nil
		})
	return byPool, linked, err
}

func (t *tx) clearStaged(u *updateRow) error {
	return t.exec("DELETE FROM staging_counters WHERE batch_id = ? AND update_id = ?", u.batchID, u.id)
}
