//go:build unix

package specstore_test

import (
	"errors"
	"os"
	"os/exec"
	"syscall"
	"testing"
)

// A limit on file size stands in for a full disk. It binds the whole process, so
// the test runs itself again in a child.
func TestFailedPutLeavesNoFile(t *testing.T) {
	t.Parallel()
	const inChild = "SPECSTORE_TEST_CHILD"
	if os.Getenv(inChild) == "" {
		child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), inChild+"=1")
		if output, err := child.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		return
	}

	s := openDir(t, t.TempDir())
	check(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 1 << 20, Max: 1 << 20}))
	if err := s.Put(t.Context(), "a/b", noise(2<<20)); !errors.Is(err, syscall.EFBIG) {
		t.Errorf("Put gave %v", err)
	}
	wantKeys(t, s, "a/")
}
