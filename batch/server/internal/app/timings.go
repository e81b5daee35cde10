package app

import "time"

// Step is a part of handling a submission.
type Step int

// The steps, in the order in which they happen.
const (
	// StepRead is waiting for room and receiving the body.
	StepRead Step = iota
	StepDecode
	// StepValidate includes sizing, the graph, and the lookups that they need.
	StepValidate
	StepStore
	StepInsert
	nSteps
)

var stepNames = [nSteps]string{"read", "decode", "validate", "store", "insert"}

func (s Step) String() string { return stepNames[s] }

// Timings is the time that a request spent in each Step.
type Timings [nSteps]time.Duration

// Time starts timing a step and returns the function that stops. A nil Timings keeps nothing.
func (t *Timings) Time(step Step) (stop func()) {
	start := time.Now()
	return func() { t.add(step, time.Since(start)) }
}

func (t *Timings) add(step Step, d time.Duration) {
	if t != nil {
		t[step] += d
	}
}
