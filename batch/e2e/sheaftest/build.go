// Package sheaftest runs the real sheaf program for tests: on loopback, with a private home directory,
// and with none of the developer's settings.
//
// A test makes an Env, starts a Server in it, and talks to that through a Client. When the tests are
// built with -race, so is the program, and a race in any of its processes fails the test that started it.
package sheaftest

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"example.com/sheaf/db/dbtest"
)

// Program is the import path of the program under test.
const Program = "example.com/sheaf/cmd/sheaf"

// RetryLimitVariable names the variable, such as "1s", that shortens the minutes for which a server
// retries a job's work during an outage. Only a program from Build reads it.
const RetryLimitVariable = "TEST_RETRY_LIMIT"

var (
	// binDir holds this package's programs, and is on the PATH of every Env.
	binDir string
	// builds maps an import path to a func() error that builds it once.
	builds sync.Map
)

// Main runs a package's tests and removes what they built. A package that starts programs through this
// one must call it from TestMain, in place of dbtest.Main.
func Main(m *testing.M) {
	var err error
	binDir, err = os.MkdirTemp("", "sheaf-bin-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(binDir)
	dbtest.Main(m)
}

// SharedProgramVariable names the variable that holds the path of a sheaf from Compile, for all the
// packages of a run. Tests under -race read a variable of their own, so that they can never be given a
// program in which no race would be found.
func SharedProgramVariable() string {
	if raceEnabled {
		return "SHEAF_TEST_RACE_PROGRAM"
	}
	return "SHEAF_TEST_PROGRAM"
}

// Build compiles a main package, once for all of a package's tests, and returns the program's path.
func Build(t testing.TB, importPath string) string {
	t.Helper()
	if binDir == "" {
		t.Fatal("this package needs: func TestMain(m *testing.M) { sheaftest.Main(m) }")
	}
	program := filepath.Join(binDir, path.Base(importPath))
	root := Root(t)
	build, _ := builds.LoadOrStore(importPath, sync.OnceValue(func() error {
		dependOnSources(root)
		shared := os.Getenv(SharedProgramVariable())
		if importPath == Program && shared != "" {
			return os.Symlink(shared, program)
		}
		return Compile(importPath, program)
	}))
	Must(t, build.(func() error)())
	return program
}

// Compile builds a main package for tests, with the race detector if the caller has it.
func Compile(importPath, program string) error {
	const retryLimitSymbol = "example.com/sheaf/batch/server/internal/attemptio.retryLimitVariable"
	cmd := exec.Command("go", "build", "-buildvcs=false", "-race="+strconv.FormatBool(raceEnabled),
		"-ldflags=-s -X "+retryLimitSymbol+"="+RetryLimitVariable, "-o", program, importPath)
	output, err := cmd.CombinedOutput()
	if err != nil {
		return fmt.Errorf("building %s: %w\n%s", importPath, err, output)
	}
	return nil
}

// dependOnSources looks at each source file. The go command reuses a test's result until a file that the
// test imported or looked at changes, and it cannot see what a compiler that the test ran has read.
func dependOnSources(root string) {
	_ = filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil: // A file that has just been removed is no source.
		case !entry.IsDir():
			_, _ = os.Stat(name)
		case name != root && strings.HasPrefix(entry.Name(), "."):
			return filepath.SkipDir
		}
		return nil
	})
}

// Root returns the folder that holds go.mod.
func Root(t testing.TB) string {
	t.Helper()
	dir, err := os.Getwd()
	Must(t, err)
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	t.Fatal("found no go.mod above the working directory")
	return ""
}
