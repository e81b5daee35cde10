package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
)

const (
	// nodeLogTimeout is how long a node may fail to give the log of a command that has ended. An API
	// server that is down does not count against it.
	nodeLogTimeout = time.Minute
	// followIdleTimeout is how long a silent stream may stay open after the command has ended.
	followIdleTimeout = 3 * time.Second
)

// podLog copies the log of a pod's job container, through any number of broken connections.
type podLog struct {
	client client
	pod    objectRef
	ctx    context.Context
	cancel context.CancelFunc
	// lines belongs to the goroutine of follow while that runs.
	lines     logLines
	following sync.WaitGroup
	started   bool
	// ended closes when the command has.
	ended chan struct{}
}

func newPodLog(ctx context.Context, c client, pod objectRef, to io.Writer) *podLog {
	l := &podLog{client: c, pod: pod, lines: logLines{to: to}, ended: make(chan struct{})}
	l.ctx, l.cancel = context.WithCancel(ctx)
	return l
}

// follow streams the log in the background, unless it already does.
func (l *podLog) follow() {
	if l.started {
		return
	}
	l.started = true
	l.following.Go(func() {
		pauses := retryPauses()
		for {
			delay := time.Second // A stream that ends well most likely ended with the command.
			if err := l.read(true, followIdleTimeout); err != nil {
				delay = pauses.NextBackOff()
			}
			select {
			case <-time.After(delay):
			case <-l.ended:
				return
			case <-l.ctx.Done():
				return
			}
		}
	})
}

// finish copies what is left of the log of a command that has ended. Only a request made after
// the end is sure to get the last lines. If the node may have removed the log, finish tries only once.
func (l *podLog) finish(mayBeGone bool) {
	close(l.ended)
	l.following.Wait()
	var nodeFailingSince time.Time
	read := func() (struct{}, error) {
		err := l.read(false, requestTimeout)
		status := statusOf(err)
		if err == nil || mayBeGone || (status != nil && status.Code == http.StatusNotFound) {
			return struct{}{}, backoff.Permanent(err)
		}
		switch {
		case l.isAPIServerFault(err):
			nodeFailingSince = time.Time{}
		case nodeFailingSince.IsZero():
			nodeFailingSince = time.Now()
		case time.Since(nodeFailingSince) > nodeLogTimeout:
			return struct{}{}, backoff.Permanent(err)
		}
		return struct{}{}, err
	}
	_, err := backoff.Retry(l.ctx, read, backoff.WithBackOff(retryPauses()), backoff.WithMaxElapsedTime(0))
	if err != nil && l.ctx.Err() == nil {
		l.note("the end of the log may be missing, because the node did not give it")
	}
}

// noteMissingLines comes after finish. printed is how many lines there should be.
func (l *podLog) noteMissingLines(printed int64) {
	if missing := printed - l.lines.count; missing > 0 {
		l.note(fmt.Sprintf("%d of the %d lines that the job printed are missing from this log, "+
			"because the node did not give them; write long output to a file", missing, printed))
	}
}

// isAPIServerFault reports whether a failure to read the log lies with the API server and not the node.
func (l *podLog) isAPIServerFault(err error) bool {
	if status := statusOf(err); status != nil {
		// The API server passes on a node's fault as a 500.
		return status.Code != http.StatusInternalServerError && isTransient(err)
	}
	if errors.Is(err, errNotALog) {
		return false
	}
	// The connection broke or went silent, so see whether the API server answers anything else.
	return isTransient(l.pod.target(l.client.Get()).Timeout(requestTimeout).Do(l.ctx).Error())
}

// read copies what is new. After the command's end, it gives up on a stream that is silent for
// longer than idleTimeout.
func (l *podLog) read(follow bool, idleTimeout time.Duration) error {
	since := l.lines.since()
	err := l.readSince(since, follow, idleTimeout)
	if errors.Is(err, errNotALog) && !since.IsZero() {
		// The node keeps a long line in pieces, and one that it serves from the middle has no time.
		return l.readSince(time.Time{}, follow, idleTimeout)
	}
	return err
}

func (l *podLog) readSince(since time.Time, follow bool, idleTimeout time.Duration) error {
	request := l.pod.target(l.client.Get()).SubResource("log").Param("container", jobContainer).Param("timestamps", "true")
	if follow {
		request.Param("follow", "true")
	}
	if !since.IsZero() {
		request.Param("sinceTime", since.UTC().Format(time.RFC3339))
	}
	ctx, cancel := context.WithCancel(l.ctx)
	defer cancel()
	progress := make(chan struct{}, 1)
	go func() {
		l.awaitSilence(ctx, progress, idleTimeout)
		cancel()
	}()
	stream, err := request.Stream(ctx)
	if err != nil {
		return err
	}
	defer stream.Close()
	return l.lines.copyFrom(progressReader{stream, progress})
}

// awaitSilence returns once the command has ended and a stream has then made no progress for
// idleTimeout, or when ctx ends.
func (l *podLog) awaitSilence(ctx context.Context, progress <-chan struct{}, idleTimeout time.Duration) {
	select {
	case <-l.ended:
	case <-ctx.Done():
	}
	for ctx.Err() == nil {
		select {
		case <-progress:
		case <-ctx.Done():
		case <-time.After(idleTimeout):
			return
		}
	}
}

// progressReader signals each read on a channel, without blocking.
type progressReader struct {
	io.Reader
	progress chan<- struct{}
}

func (r progressReader) Read(p []byte) (int, error) {
	select {
	case r.progress <- struct{}{}:
	default:
	}
	return r.Reader.Read(p)
}

// close ends any request. After it only note writes to the log.
func (l *podLog) close() {
	l.cancel()
	l.following.Wait()
}

// note adds a line of our own.
func (l *podLog) note(message string) {
	l.lines.note(message)
}
