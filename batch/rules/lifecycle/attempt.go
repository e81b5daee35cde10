package lifecycle

// AttemptID names one attempt to run a job, or one run of an instance of a service.
type AttemptID struct {
	BatchID, JobID int64
	// Instance is 0 for a job's own attempt, and n+1 for a run of instance n of a service.
	Instance int
	// Number counts from 1 for each job, and for each instance.
	Number int
}
