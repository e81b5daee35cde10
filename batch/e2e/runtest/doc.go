// Package runtest holds the tests that run jobs from end to end: real servers on loopback, real
// processes, and both databases.
package runtest
