package sheaftest

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// NewGate returns a shell command that waits, and the function that lets it go on. With it a test
// decides when a job ends, and need not guess how long anything takes.
func NewGate(t testing.TB) (wait string, open func()) {
	path := filepath.Join(t.TempDir(), "open")
	wait = fmt.Sprintf("until [ -e '%s' ]; do sleep 0.05; done", path)
	return wait, func() { Must(t, os.WriteFile(path, nil, 0o600)) }
}
