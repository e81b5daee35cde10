package client

import (
	"maps"
	"slices"

	"example.com/sheaf/batch"
)

// BatchBuilder builds a Submission of jobs that fit in memory. Each method changes the builder and
// returns it.
type BatchBuilder struct {
	settings batch.Settings
	key      string
	specs    []batch.Spec
}

// NewBatch starts a batch, whose name may be empty.
func NewBatch(name string) *BatchBuilder { return &BatchBuilder{settings: batch.Settings{Name: name}} }

// Submission returns the batch as it is now, for [Client.Submit] or [Client.DryRun].
func (b *BatchBuilder) Submission() Submission {
	s := Submission{Settings: b.settings, Key: b.key, Jobs: Specs(slices.Clip(b.specs)...)}
	s.Settings.Attributes = maps.Clone(s.Settings.Attributes)
	return s
}

// Add adds the jobs as they are now, so that one builder can be changed and added again.
func (b *BatchBuilder) Add(jobs ...*JobBuilder) *BatchBuilder {
	for _, job := range jobs {
		b.specs = append(b.specs, job.Spec())
	}
	return b
}

// Key sets Submission.Key.
func (b *BatchBuilder) Key(key string) *BatchBuilder {
	b.key = key
	return b
}

// Project chooses the project.
func (b *BatchBuilder) Project(name string) *BatchBuilder {
	b.settings.Project = name
	return b
}

// Attribute adds a label to show and search by.
func (b *BatchBuilder) Attribute(name, value string) *BatchBuilder {
	b.settings.Attributes = withAttribute(b.settings.Attributes, name, value)
	return b
}

// Priority orders the batch among its user's, from -100 to 100, higher first.
func (b *BatchBuilder) Priority(priority int) *BatchBuilder {
	b.settings.Priority = priority
	return b
}

// MaxRunning bounds how many of its jobs run at a time.
func (b *BatchBuilder) MaxRunning(n int64) *BatchBuilder {
	b.settings.MaxRunning = &n
	return b
}

// CancelAfterNFailures cancels the batch once n jobs have failed.
func (b *BatchBuilder) CancelAfterNFailures(n int64) *BatchBuilder {
	b.settings.CancelAfterNFailures = &n
	return b
}

// Callback sets the URL that is told when the batch completes.
func (b *BatchBuilder) Callback(url string) *BatchBuilder {
	b.settings.Callback = url
	return b
}

// Reason gives a reason for the batch's trail.
func (b *BatchBuilder) Reason(reason string) *BatchBuilder {
	b.settings.Reason = reason
	return b
}
