// Package faulttest holds the tests that kill, starve and flood real servers. docs/operating.md
// says how to run them for longer.
package faulttest
