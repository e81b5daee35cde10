// Package schedule decides which jobs start next, and which are tried again. It does no I/O.
package schedule
