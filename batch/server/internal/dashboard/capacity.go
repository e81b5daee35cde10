package dashboard

import (
	"net/http"
	"slices"
	"time"

	"example.com/sheaf/batch"
)

type poolView struct {
	batch.Pool
	// Plan is the forecast of capacity. It is nil if the driver has made none for the pool.
	Plan *batch.PoolCapacity
}

type capacityView struct {
	PlannedAt *time.Time
	Pools     []poolView
}

func showCapacity(c *call) error {
	capacity, err := c.App.Capacity(c.Context(), c.Caller)
	if err != nil {
		return err
	}
	view := capacityView{PlannedAt: capacity.PlannedAt}
	for _, pool := range c.App.Pools(c.Caller) {
		shown := poolView{Pool: pool}
		i := slices.IndexFunc(capacity.Pools, func(p batch.PoolCapacity) bool { return p.Pool == pool.Name })
		if i >= 0 && capacity.PlannedAt != nil {
			shown.Plan = &capacity.Pools[i]
		}
		view.Pools = append(view.Pools, shown)
	}
	return c.render(http.StatusOK, "capacity", "Capacity", view)
}
