//go:build linux || darwin

package local

import (
	"context"
	"os"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/sys/unix"

	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/rules/shortage"
)

// descriptorWait is how long a step waits for a descriptor. The wait must end, because those who hold all the
// descriptors may be waiting too.
const descriptorWait = time.Minute

// Shortage implements executor.Gauge.
func (e *enforcer) Shortage() shortage.Resource {
	switch {
	case lacksDescriptors():
		return shortage.Descriptors
	case e.measureDisk().Room() == 0:
		return shortage.Disk
	case e.lacksProcesses():
		return shortage.Processes
	}
	return ""
}

func lacksDescriptors() bool {
	open, err := os.ReadDir("/dev/fd")
	if err != nil {
		return executor.ShortageOf(err) == shortage.Descriptors
	}
	return shortage.Exhausted(int64(len(open)), softLimit(unix.RLIMIT_NOFILE))
}

// softLimit returns one of the server's own resource limits.
func softLimit(resource int) int64 {
	var limit unix.Rlimit
	_ = unix.Getrlimit(resource, &limit) // It fails only for a resource that does not exist.
	return int64(min(limit.Cur, unlimited))
}

// awaitingDescriptors repeats a step for as long as it fails for want of a descriptor. It is for steps whose
// failure would waste a command's work, or be mistaken for an answer, such as that no process is left.
func awaitingDescriptors[T any](ctx context.Context, step func() (T, error)) (T, error) {
	pauses := backoff.ExponentialBackOff{InitialInterval: 5 * time.Millisecond, MaxInterval: time.Second, Multiplier: 2}
	deadline := time.Now().Add(descriptorWait)
	for {
		value, err := step()
		if executor.ShortageOf(err) != shortage.Descriptors || time.Now().After(deadline) {
			return value, err
		}
		if !sleep(ctx, pauses.NextBackOff()) {
			return value, err
		}
	}
}

// awaitDescriptorsFor is awaitingDescriptors for a step that has no value.
func awaitDescriptorsFor(ctx context.Context, step func() error) error {
	_, err := awaitingDescriptors(ctx, func() (struct{}, error) { return struct{}{}, step() })
	return err
}

// awaitSpareDescriptors comes before a step that could not tell if it had lacked one.
func awaitSpareDescriptors(ctx context.Context) {
	_ = awaitDescriptorsFor(ctx, func() error { // If they stay short, the step must do as well as it can.
		if lacksDescriptors() {
			return unix.EMFILE
		}
		return nil
	})
}

// readFile is os.ReadFile, but waits for a descriptor.
func readFile(name string) ([]byte, error) {
	return awaitingDescriptors(context.Background(), func() ([]byte, error) { return os.ReadFile(name) })
}

// readDir is os.ReadDir, but waits for a descriptor.
func readDir(name string) ([]os.DirEntry, error) {
	return awaitingDescriptors(context.Background(), func() ([]os.DirEntry, error) { return os.ReadDir(name) })
}
