// Package batch is Sheaf's model: job specs, their validation and sizing, the states of jobs and
// batches, the bodies of requests and replies, and the error type. It does no I/O.
package batch
