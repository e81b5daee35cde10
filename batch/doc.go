// Package batch holds the types that Sheaf's API takes and returns: job specs, the other bodies of requests,
// replies, and errors. Package client, the Go SDK, sends them. Start at [Spec] for what a job is, [Batch] and [Job]
// for what the server says about one, and [Error] for what can go wrong.
//
// This package and package client are the only public ones. It imports nothing else of Sheaf's, and does no I/O.
// Fields tagged `json:"-"` are the server's own, and are never sent.
package batch
