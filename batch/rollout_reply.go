package batch

import "time"

// RolloutState is where a rollout is in its life.
type RolloutState string

// The states of a rollout. A service that was never replaced has RolloutNone.
const (
	RolloutNone              RolloutState = "none"
	RollingForward           RolloutState = "rolling_forward"
	RollingBack              RolloutState = "rolling_back"
	RollForwardPaused        RolloutState = "roll_forward_paused"
	RollBackPaused           RolloutState = "roll_back_paused"
	RollForwardAwaitingPulse RolloutState = "roll_forward_awaiting_pulse"
	RollBackAwaitingPulse    RolloutState = "roll_back_awaiting_pulse"
	RolledForward            RolloutState = "rolled_forward"
	RolledBack               RolloutState = "rolled_back"
	RolloutAborted           RolloutState = "aborted"
	RolloutFailed            RolloutState = "failed"
)

// Active reports whether a rollout in this state has yet to end.
func (s RolloutState) Active() bool {
	return s != RolloutNone && s != RolledForward && s != RolledBack && s != RolloutAborted && s != RolloutFailed
}

// RolloutAction is something that a user does to a rollout.
type RolloutAction string

// The actions.
const (
	RolloutPause    RolloutAction = "pause"
	RolloutResume   RolloutAction = "resume"
	RolloutAbort    RolloutAction = "abort"
	RolloutRollback RolloutAction = "rollback"
	RolloutPulse    RolloutAction = "pulse"
)

// RolloutActions lists the actions.
var RolloutActions = []RolloutAction{RolloutPause, RolloutResume, RolloutAbort, RolloutRollback, RolloutPulse}

// Rollout is a service's instances and its latest rollout.
type Rollout struct {
	BatchID int64 `json:"batch_id"`
	JobID   int64 `json:"job_id"`
	// Version is the job's, for If-Match.
	Version int64 `json:"version"`
	RolloutProgress
	Instances []Instance `json:"instances"`
}

// RolloutProgress is how far a rollout has come in its present direction.
type RolloutProgress struct {
	State RolloutState `json:"state"`
	// Detail says what it last did or waits for.
	Detail   string           `json:"detail"`
	Settings *RolloutSettings `json:"settings"`
	// ToVersion is the version that it rolls forward to.
	ToVersion int64      `json:"to_version"`
	Done      int        `json:"done"`
	Failed    int        `json:"failed"`
	Remaining int        `json:"remaining"`
	InFlight  []int      `json:"in_flight"`
	StartedAt *time.Time `json:"started_at"`
	EndedAt   *time.Time `json:"ended_at"`
	PulsedAt  *time.Time `json:"pulsed_at"`
}

// InstanceState is what one instance of a service is doing.
type InstanceState string

// The states of an instance.
const (
	// InstanceWaiting is between two runs, or before the first.
	InstanceWaiting  InstanceState = "waiting"
	InstanceStarting InstanceState = "starting"
	InstanceReady    InstanceState = "ready"
	InstanceStopping InstanceState = "stopping"
	InstanceStopped  InstanceState = "stopped"
)

// Instance is one of the processes or pods of a service.
type Instance struct {
	Instance int `json:"instance"`
	// Version is that of the job when it first had the spec which the instance runs.
	Version int64         `json:"version"`
	State   InstanceState `json:"state"`
	Since   time.Time     `json:"since"`
	// Attempt counts its runs, and selects a log.
	Attempt int `json:"attempt"`
	// Addresses has a host:port for each port's name.
	Addresses map[string]string `json:"addresses"`
	Host      string            `json:"host,omitempty"`
	// Message says how its last run ended, or what it waits for.
	Message string `json:"message,omitempty"`
	// ImageDigest names the image of the run that Attempt counts, once that run has ended.
	ImageDigest string `json:"image_digest,omitempty"`
}
