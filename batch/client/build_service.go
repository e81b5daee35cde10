package client

import (
	"slices"
	"time"

	"example.com/sheaf/batch"
)

// ServiceBuilder builds the part of a spec that makes a job a service. Each method changes the
// builder and returns it. docs/services.md explains the fields.
type ServiceBuilder struct{ service batch.Service }

// NewService starts a service of one instance, which is ready as soon as it runs.
func NewService() *ServiceBuilder { return &ServiceBuilder{} }

// Service returns the service as it is now.
func (s *ServiceBuilder) Service() *batch.Service {
	service := s.service
	service.Ports = slices.Clone(service.Ports)
	return &service
}

// Instances sets the number of instances.
func (s *ServiceBuilder) Instances(n int) *ServiceBuilder {
	s.service.Instances = &n
	return s
}

// Ports adds named ports. An instance finds each one's number in the variable batch.PortVar(name).
func (s *ServiceBuilder) Ports(names ...string) *ServiceBuilder {
	s.service.Ports = append(s.service.Ports, names...)
	return s
}

// ReadyTCP makes an instance ready once one of its ports takes a connection.
func (s *ServiceBuilder) ReadyTCP(port string) *ServiceBuilder { return s.ReadyHTTP(port, "") }

// ReadyHTTP makes an instance ready once a path on one of its ports answers a GET.
func (s *ServiceBuilder) ReadyHTTP(port, path string) *ServiceBuilder {
	s.service.Ready = &batch.Probe{Port: port, Path: path}
	return s
}

// ReadyShell makes an instance ready once a script exits with 0.
func (s *ServiceBuilder) ReadyShell(script string) *ServiceBuilder {
	s.service.Ready = &batch.Probe{Command: &batch.Command{Shell: script}}
	return s
}

// StartTimeout bounds how long the service may take to become ready.
func (s *ServiceBuilder) StartTimeout(d time.Duration) *ServiceBuilder {
	s.service.StartTimeout = duration(d)
	return s
}

// Keep holds the service until it is cancelled, where otherwise it stops after its dependents.
func (s *ServiceBuilder) Keep() *ServiceBuilder {
	s.service.Keep = true
	return s
}

// Rollout says how this spec takes the place of a running one.
func (s *ServiceBuilder) Rollout(rollout *RolloutBuilder) *ServiceBuilder {
	s.service.Rollout = rollout.Settings()
	return s
}

// RolloutBuilder builds the settings of a rollout. Each method changes the builder and returns it.
type RolloutBuilder struct{ settings batch.RolloutSettings }

// NewRollout starts from Aurora's defaults: all instances, one at a time, each watched for 45
// seconds, with no failure tolerated and a rollback after one.
func NewRollout() *RolloutBuilder {
	return new(RolloutBuilder).Queue(1).Watch(batch.DefaultWatch).RollbackOnFailure(true)
}

// Settings returns the settings as they are now, for a spec's Service.Rollout.
func (r *RolloutBuilder) Settings() *batch.RolloutSettings {
	settings := r.settings
	settings.Ranges = slices.Clone(settings.Ranges)
	return &settings
}

func (r *RolloutBuilder) strategy(strategy batch.Strategy, size *int, sizes []int) *RolloutBuilder {
	r.settings.Strategy = strategy
	r.settings.WaveSize = size
	r.settings.WaveSizes = slices.Clone(sizes)
	return r
}

// Queue keeps n instances in flight, and starts on another as each ends.
func (r *RolloutBuilder) Queue(n int) *RolloutBuilder {
	return r.strategy(batch.StrategyQueue, &n, nil)
}

// Batch changes n instances at a time, and starts on the next when the whole wave has ended.
func (r *RolloutBuilder) Batch(n int) *RolloutBuilder {
	return r.strategy(batch.StrategyBatch, &n, nil)
}

// VariableBatch is Batch with a size for each wave, of which the last repeats.
func (r *RolloutBuilder) VariableBatch(sizes ...int) *RolloutBuilder {
	return r.strategy(batch.StrategyVariableBatch, nil, sizes)
}

// PauseAfterWave pauses between the waves of a Batch or VariableBatch.
func (r *RolloutBuilder) PauseAfterWave() *RolloutBuilder {
	r.settings.PauseAfterWave = true
	return r
}

// StartPaused changes nothing until the rollout is resumed.
func (r *RolloutBuilder) StartPaused() *RolloutBuilder {
	r.settings.StartPaused = true
	return r
}

// Watch sets how long a new instance must stay ready. It may be 0.
func (r *RolloutBuilder) Watch(d time.Duration) *RolloutBuilder {
	r.settings.Watch = duration(d)
	return r
}

// MaxInstanceFailures tolerates n exits of each instance, or batch.Unlimited.
func (r *RolloutBuilder) MaxInstanceFailures(n int) *RolloutBuilder {
	r.settings.MaxInstanceFailures = n
	return r
}

// MaxFailedInstances tolerates n failed instances, or batch.Unlimited.
func (r *RolloutBuilder) MaxFailedInstances(n int) *RolloutBuilder {
	r.settings.MaxFailedInstances = n
	return r
}

// RollbackOnFailure, with false, leaves the instances of a failed rollout as they are.
func (r *RolloutBuilder) RollbackOnFailure(rollback bool) *RolloutBuilder {
	r.settings.RollbackOnFailure = &rollback
	return r
}

// Range adds the instances from first to last, counted from 0, to the only ones that are touched.
func (r *RolloutBuilder) Range(first, last int) *RolloutBuilder {
	r.settings.Ranges = append(r.settings.Ranges, batch.InstanceRange{First: first, Last: last})
	return r
}

// PulseInterval makes the rollout move only within this long of a pulse.
func (r *RolloutBuilder) PulseInterval(d time.Duration) *RolloutBuilder {
	r.settings.PulseInterval = duration(d)
	return r
}

// MinReady stops an instance only while n others have been ready for d, which may be 0.
func (r *RolloutBuilder) MinReady(n int, d time.Duration) *RolloutBuilder {
	r.settings.MinReady = n
	r.settings.MinReadyFor = duration(d)
	return r
}

// InPlace tries to start each instance again on the host that it had.
func (r *RolloutBuilder) InPlace() *RolloutBuilder {
	r.settings.InPlace = true
	return r
}

// Supersede aborts a rollout that is under way, where otherwise the new one is refused.
func (r *RolloutBuilder) Supersede() *RolloutBuilder {
	r.settings.Supersede = true
	return r
}
