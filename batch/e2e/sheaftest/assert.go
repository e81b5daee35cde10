package sheaftest

import (
	"strings"
	"testing"
	"time"
)

// Timeout bounds every wait. It is there to end a test that hangs, not to measure speed.
const Timeout = 6 * time.Minute

// Must stops the test at an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// WantIn checks that text contains each of the parts.
func WantIn(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

// Eventually waits until done returns true, and stops the test after Timeout.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	if !Poll(done) {
		t.Fatalf("gave up waiting for %s", what)
	}
}

// Poll calls done until it returns true or Timeout has passed, and reports which came first. It asks less
// often as the wait grows, so that it leaves the cores to the work that it is waiting for.
func Poll(done func() bool) bool {
	start := time.Now()
	for !done() {
		waited := time.Since(start)
		if waited > Timeout {
			return false
		}
		time.Sleep(min(2*time.Millisecond+waited/10, 100*time.Millisecond))
	}
	return true
}
