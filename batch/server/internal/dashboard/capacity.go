package dashboard

import (
	"slices"
	"time"

	"example.com/sheaf/batch"
)

type poolView struct {
	batch.Pool
	// Plan is nil if the driver has made none for the pool.
	Plan *batch.PoolCapacity
}

func showCapacity(c *call) error {
	capacity, err := c.App.Capacity(c.Context(), c.Caller)
	var pools []poolView
	for _, pool := range c.App.Pools(c.Caller) {
		view := poolView{Pool: pool}
		if i := slices.IndexFunc(capacity.Pools, func(p batch.PoolCapacity) bool { return p.Pool == pool.Name }); i >= 0 && capacity.PlannedAt != nil {
			view.Plan = &capacity.Pools[i]
		}
		pools = append(pools, view)
	}
	return c.show(err, "capacity", "Capacity", struct {
		PlannedAt *time.Time
		Pools     []poolView
	}{capacity.PlannedAt, pools})
}
