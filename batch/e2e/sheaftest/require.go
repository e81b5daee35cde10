package sheaftest

import (
	"os"
	"os/exec"
	"testing"
)

// SkipMissing skips a test that needs something which this machine lacks. With CI=true it fails instead.
func SkipMissing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("with CI=true this test must run, but it needs %s", what)
	}
	t.Skipf("this test needs %s", what)
}

// Require calls SkipMissing unless the programs are on PATH.
func Require(t testing.TB, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			SkipMissing(t, program+" on PATH")
		}
	}
}

// SkipIfShort skips a heavy test under -short.
func SkipIfShort(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("too heavy for -short")
	}
}
