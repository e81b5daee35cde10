// Package lifecycle holds the states of jobs, updates and batches, and every rule that moves them.
//
// It does no I/O. Package db locks a batch, loads rows, asks this package for their next states and
// stores the answers. Where db must select rows by a rule, it builds the SQL from the same functions.
//
//   - job.go has all that can happen to a job, cancels and failed parents included. Start there.
//   - states.go has the 14 states of a job, and how each is shown to users.
//   - batch.go and update.go have the states of batches and of updates, with their events.
//   - attempt.go has the ids of attempts, and result.go says how one ended.
//
// The numbers of all states are stored in the database. Add to them, but never change one.
package lifecycle
