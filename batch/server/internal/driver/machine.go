package driver

import (
	"fmt"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/units"
	"example.com/sheaf/batch/server/internal/attemptio"
	"example.com/sheaf/db"
)

// A job may have been accepted by a server with a larger machine, or with none. This file holds it
// to what the driver's machine has.

// whyGPUsLack says why an attempt can never have its GPUs, or returns "". The scheduler must not have
// counted the attempt in yet.
func (t *term) whyGPUsLack(a *attempt) string {
	wanted := a.Shape.GPUs()
	if why := t.machine.LacksGPUs(wanted); why != "" {
		return "the job " + why
	}
	// A service that is taken over does not pass the scheduler, and the last driver may have had more GPUs.
	held := int(t.scheduler.held.gpus)
	if wanted > 0 && a.inherited && t.machine.LacksGPUs(held+wanted) != "" {
		return fmt.Sprintf("the job asks for %s, but other services hold %d of the server's %d; `sheaf serve --gpus` sets how many",
			units.FormatGPUs(wanted), held, t.machine.GPUs)
	}
	return ""
}

// newEnding begins the record of an attempt, with the cores and memory that it really gets.
func (t *term) newEnding(a *attempt) db.EndedAttempt {
	e := db.EndedAttempt{RunningAttempt: a.RunningAttempt, Caveats: t.info.Caveats}
	e.Shape = t.machine.Limit(a.Shape)
	if e.Shape != a.Shape {
		// If this fails for good, the attempt is recorded with its job's shape.
		_ = attemptio.RetryTransient(t.held, func() (err error) {
			e.LimitedShapeID, err = t.db.ShapeID(t.held, e.Shape)
			return err
		})
	}
	return e
}

// cost is the price of the cores that a job really gets, for a length of time.
func (d *Driver) cost(shape batch.Shape, length time.Duration) float64 {
	return d.config.cost(d.machine.Limit(shape), length)
}

// cost is the price of a shape's cores for a length of time.
func (c Config) cost(shape batch.Shape, d time.Duration) float64 {
	pool, _ := c.Pools.Named(shape.Pool)
	return pool.PricePerCoreHour * float64(shape.CoresMcpu) / 1000 * max(d, 0).Hours()
}
