package app

import (
	"context"
	"slices"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/plan"
	"example.com/sheaf/batch/server/internal/attemptio"
)

// putSpecs writes a plan's specs as one object and returns its name.
func (s *App) putSpecs(ctx context.Context, c *Caller, p *plan.Plan, now time.Time) (string, error) {
	meta := attemptio.BunchMeta{CredentialsSecret: c.CredentialsSecret, Images: map[string]string{}}
	for _, pool := range s.config.Pools {
		if slices.ContainsFunc(p.Shapes, func(shape batch.Shape) bool { return shape.Pool == pool.Name }) {
			meta.Images[pool.Name] = pool.Image
		}
	}
	return s.store.PutBunch(ctx, p, meta, now)
}
