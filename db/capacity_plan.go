package db

import (
	"context"
	"math"
	"slices"

	"example.com/sheaf/batch"
)

const settingCapacity = "capacity"

// CapacityPlan returns the plan that was stored last, or one with no pools.
func (d *DB) CapacityPlan(ctx context.Context) (batch.Capacity, error) {
	return jsonSetting[batch.Capacity](ctx, d, settingCapacity, "the capacity plan")
}

// SetCapacityPlan stores the plan for every server. If it is too long for a setting, the last
// pools lose their notes.
func (d *DB) SetCapacityPlan(ctx context.Context, plan batch.Capacity) error {
	plan.Pools = slices.Clone(plan.Pools)
	text := mustJSON(plan)
	for i := len(plan.Pools) - 1; i >= 0 && len(text) > math.MaxUint16; i-- {
		plan.Pools[i].Notes = []string{}
		text = mustJSON(plan)
	}
	return d.write(ctx, func(t *tx) error {
		insert := "INSERT INTO settings (name, value) VALUES (?, '')" + t.OnDuplicate("settings", "name")
		if err := t.Exec(insert, settingCapacity); err != nil {
			return err
		}
		return t.Exec("UPDATE settings SET value = ? WHERE name = ?", string(text), settingCapacity)
	})
}
