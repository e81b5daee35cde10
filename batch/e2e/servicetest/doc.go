// Package servicetest holds the tests of services and rollouts from end to end: a real server, whose
// jobs are real HTTP servers and their clients.
package servicetest
