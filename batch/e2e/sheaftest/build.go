// Package sheaftest runs the real sheaf program for tests: on loopback, with a private home
// directory, and with none of the developer's settings.
package sheaftest

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/sheaf/db/dbtest"
)

// Patience bounds every wait. It is there to end a test that hangs, not to measure speed.
const Patience = 2 * time.Minute

// RetryLimitVariable names the variable, such as "1s", that shortens the minutes for which a server
// retries a job's work during an outage. Only a program from Build reads it.
const RetryLimitVariable = "TEST_RETRY_LIMIT"

var (
	binDir string
	builds sync.Map // from an import path to a func() error that builds it once
)

// Main runs a package's tests and removes what they built. A package that uses this one must call
// it from TestMain, in place of dbtest.Main.
func Main(m *testing.M) {
	var err error
	binDir, err = os.MkdirTemp("", "sheaf-bin-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(binDir)
	dbtest.Main(m)
}

// Build compiles a main package, once for all of a package's tests, and returns the program's path.
// The program is on the PATH of every Env.
func Build(t testing.TB, importPath string) string {
	t.Helper()
	if binDir == "" {
		t.Fatal("this package needs: func TestMain(m *testing.M) { sheaftest.Main(m) }")
	}
	program, root := filepath.Join(binDir, path.Base(importPath)), Root(t)
	build, _ := builds.LoadOrStore(importPath, sync.OnceValue(func() error {
		const linkerFlags = "-ldflags=-w -X example.com/sheaf/batch/server/internal/app.retryLimitVariable=" + RetryLimitVariable
		cmd := exec.Command("go", "build", "-buildvcs=false", linkerFlags, "-o", program, importPath)
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("building %s: %w\n%s", importPath, err, output)
		}
		return noteSources(root)
	}))
	if err := build.(func() error)(); err != nil {
		t.Fatal(err)
	}
	return program
}

// noteSources looks at each source file, because go test reuses a result until a file that the
// test imported or looked at changes, and it cannot see what the compiler read.
func noteSources(root string) error {
	return filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && name != root && entry.IsDir() && strings.HasPrefix(entry.Name(), ".") {
			return filepath.SkipDir
		}
		if err == nil && !entry.IsDir() {
			_, _ = os.Stat(name)
		}
		return nil
	})
}

// Root returns the folder that holds go.mod.
func Root(t testing.TB) string {
	t.Helper()
	dir, err := os.Getwd()
	for ; err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	t.Fatalf("found no go.mod above the working directory (%v)", err)
	return ""
}

// Lacks skips a test that this machine cannot run. With CI=true it fails instead.
func Lacks(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("with CI=true this test must run, but it needs %s", what)
	}
	t.Skipf("this test needs %s", what)
}

// Require calls Lacks unless the programs are on PATH.
func Require(t testing.TB, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			Lacks(t, program+" on PATH")
		}
	}
}

// Heavy skips a test under -short.
func Heavy(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("too heavy for -short")
	}
}

// Eventually waits until done returns true.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
