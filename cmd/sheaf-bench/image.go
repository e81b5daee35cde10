package main

import (
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"slices"
	"testing"

	"example.com/sheaf/batch/executor/local/image/imagetest"
)

// imageRegistry is a registry on loopback with one image, made of this machine's files. It stands in for the
// test that package imagetest expects, and has just the methods that the package calls.
type imageRegistry struct {
	testing.TB
	image    string
	err      error
	cleanups []func()
}

// serveImage serves an image that has one program. The caller must close the registry.
func serveImage(program string) (*imageRegistry, error) {
	if _, err := exec.LookPath("bwrap"); err != nil {
		return nil, errors.New("`bwrap` is not on PATH")
	}
	r := &imageRegistry{}
	done := make(chan struct{})
	// A failure ends the goroutine, as it does in a test.
	go func() {
		defer close(done)
		files := imagetest.Programs(r, program)
		r.image = imagetest.NewRegistry(r).Push("bench:1", []string{"PATH=/bin"}, files...).Name
	}()
	<-done
	if r.err != nil {
		r.close()
		return nil, r.err
	}
	return r, nil
}

func (r *imageRegistry) close() {
	for _, cleanup := range slices.Backward(r.cleanups) {
		cleanup()
	}
}

func (r *imageRegistry) Helper() {}

func (r *imageRegistry) Cleanup(cleanup func()) { r.cleanups = append(r.cleanups, cleanup) }

func (r *imageRegistry) Skipf(format string, args ...any) { r.Fatal(fmt.Sprintf(format, args...)) }

func (r *imageRegistry) Fatal(args ...any) {
	r.err = errors.New(fmt.Sprint(args...))
	runtime.Goexit()
}
