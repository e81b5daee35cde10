package supervisor

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/schedule"
	"example.com/sheaf/db"
)

// snapshot is a committed state, for other goroutines to read.
type snapshot struct {
	*db.Service
	spec *batch.Spec
	// readyCtx is nil until the service has been ready under this leader. Instances that cannot outlive
	// their server are killed when its lease goes unrenewed for too long (Driver.TrustCtx). readyCtx then
	// ends too, and the service must become ready again.
	readyCtx context.Context
}

// publish shows a committed state to the driver and to the service's dependents.
func (s *Supervisor) publish(state *db.Service) {
	s.wantedRoom.Store(new(totalResources(state)))
	if state.FinalResult != nil {
		s.stopping.Store(true)
	}
	s.latest.Store(&snapshot{Service: state, spec: s.spec, readyCtx: s.readyCtx(state)})
}

func (s *Supervisor) readyCtx(state *db.Service) context.Context {
	if !state.Serving {
		return nil
	}
	if s.config.AttemptsOutliveServer {
		return s.config.LeaseCtx // The stored addresses hold across leaders, whatever a rollout is doing.
	}
	last := s.latest.Load()
	if last.isReady() {
		return last.readyCtx
	}
	trustCtx := s.driver.TrustCtx()
	for _, run := range s.runs {
		if run.isAborted() {
			return nil // The state may still call the run ready.
		}
	}
	if !isReadyAgain(state) {
		return nil
	}
	return trustCtx
}

func (s *snapshot) isReady() bool { return s != nil && s.readyCtx != nil && s.readyCtx.Err() == nil }

// IsReady reports whether the service's dependents can reach it now.
func (s *Supervisor) IsReady() bool { return s.latest.Load().isReady() && !s.stopping.Load() }

func (s *Supervisor) isStarting() bool { return !s.IsReady() && !s.stopping.Load() }

// AwaitAddresses waits until the service is ready, and returns the variables by which a dependent
// finds it. It returns false if the service stops, or ctx ends, first.
func (s *Supervisor) AwaitAddresses(ctx context.Context) ([]batch.Var, bool) {
	for !s.IsReady() {
		if s.stopping.Load() {
			return nil, false
		}
		select {
		case <-ctx.Done():
			return nil, false
		case <-time.After(s.config.Poll / 4):
		}
	}
	return s.latest.Load().addressVars(), true
}

// addressVars has a variable for each port of the latest spec, and for any further ports that
// instances on an earlier version still have.
func (s *snapshot) addressVars() []batch.Var {
	addresses := map[string][]string{}
	for _, port := range s.spec.Service.Ports {
		addresses[batch.ServiceVar(s.spec.Label(), port)] = nil
	}
	for _, instance := range s.Instances {
		if !shouldRun(instance) {
			continue
		}
		for port, address := range instance.Addresses {
			name := batch.ServiceVar(s.spec.Label(), port)
			addresses[name] = append(addresses[name], address)
		}
	}
	var vars []batch.Var
	for _, name := range slices.Sorted(maps.Keys(addresses)) {
		vars = append(vars, batch.Var{Name: name, Value: strings.Join(addresses[name], ",")})
	}
	return vars
}

// Cost is what the service has cost so far.
func (s *Supervisor) Cost(now time.Time) float64 {
	latest := s.latest.Load()
	if latest == nil {
		return 0
	}
	var running float64
	for _, instance := range latest.Instances {
		if instance.Running != 0 {
			running += s.driver.Cost(instanceShape(latest.Service, instance.Running), now.Sub(instance.StartedAt))
		}
	}
	return running + latest.Cost
}

// WantedRoom returns the room that all the instances need. It is not known until the state has been read.
func (s *Supervisor) WantedRoom() (room schedule.Resources, known bool) {
	wanted := s.wantedRoom.Load()
	if wanted == nil {
		return schedule.Resources{}, false
	}
	return *wanted, true
}

// Room returns the room that the instances may fill.
func (s *Supervisor) Room() schedule.Resources { return *s.room.Load() }

// SetRoom sets the room that the instances may fill.
func (s *Supervisor) SetRoom(room schedule.Resources) { s.room.Store(&room) }

// FailForDeadlock makes the service stop and end as Failed, with this message.
func (s *Supervisor) FailForDeadlock(message string) { s.deadlock.Store(&message) }
