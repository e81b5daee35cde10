package kube

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v5"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/rules/lifecycle"
)

const (
	// How long a wait lasts before users are told of it.
	blockedAfter = 2 * time.Second
	routineAfter = 10 * time.Second
	// nodePatience is how long after its grace period a pod is waited for. Then its node is taken to be gone.
	nodePatience = 30 * time.Second
	// supervisorPatience is how long a supervisor's stop for a timeout may go unreported. A busy node
	// can be minutes late with the news, and to stop the pod meanwhile would cost the job its files.
	supervisorPatience = 10 * time.Minute
	// watchPatience is how long the watch may say nothing of a new pod before the pod is read directly.
	watchPatience = 10 * time.Second

	// The signal for the outputs is repeated after pauses that double, until the kubelet's own
	// periodic refresh is due anyway.
	firstSignalPause   = 3 * time.Second
	longestSignalPause = time.Minute
	mostSignals        = 5
)

var cancelled = lifecycle.Result{Outcome: batch.OutcomeCancelled}

// run is one attempt in progress. Only the goroutine of Run uses it.
type run struct {
	executor.Attempt
	executor.IO
	*Executor
	limits
	object   object
	follower *follower
	out      *podLog
	began    time.Time

	// pod is the last that is known of the pod, and gone is true if it no longer exists.
	pod  *corev1.Pod
	gone bool
	// read is when the pod was last read directly.
	read time.Time
	// wake is the next time at which there is something to do without news.
	wake time.Time

	// verdict is the result of a pod that Sheaf has told to stop, and giveUp the end of the wait for it.
	verdict *lifecycle.Result
	giveUp  time.Time
	// failingSince is when the pod first failed to start.
	failingSince time.Time
	// waitingFor is what users were last told, and is nil if an earlier leader may have told them something.
	waitingFor *string
	// signals counts the times that the outputs were signalled, and nextSignal is when to do so again.
	signals      int
	nextSignal   time.Time
	signalPauses backoff.BackOff
	// nextCopierCheck is when to look whether the copy of the outputs has been given up.
	nextCopierCheck time.Time
	copierPauses    backoff.BackOff
	// markedUnstored is true once the pod has been given labelUnstored, though the watch may not have told of it yet.
	markedUnstored bool
	// notes are lines about the outputs, for the end of the log.
	notes []string
	// madeConfigMap is true once the ConfigMap of a long script is known to exist.
	madeConfigMap bool

	// For an instance: routed is when its addresses lead to this pod.
	addresses map[string]string
	routed    time.Time
	reported  *executor.Endpoint
}

// Run implements executor.Executor, as executor.Durable qualifies it.
func (e *Executor) Run(ctx context.Context, a executor.Attempt, attemptIO executor.IO) lifecycle.Result {
	// A pod must be stopped and its log read after ctx has ended, so requests run under held.
	held, letGo := context.WithCancel(e.open)
	defer letGo()
	go func() {
		select {
		case <-attemptIO.Abort:
			letGo()
		case <-held.Done():
		}
	}()
	r := &run{Attempt: a, IO: attemptIO, Executor: e, began: time.Now(), waitingFor: new(string), object: object{pods, e.config.project(a.Project).Namespace, e.config.podName(a.AttemptID)}}
	r.signalPauses = doubling(firstSignalPause, longestSignalPause)
	var unfollow func()
	r.follower, unfollow = e.view().follow(r.object)
	defer unfollow()
	r.out = newPodLog(held, e.client, r.object, attemptIO.Log)
	defer r.out.close()

	result, err := r.toEnd(ctx, held)
	if r.aborted(held) {
		return cancelled
	} else if err != nil {
		result = platformError("%v", err)
	}
	r.out.close()
	for _, note := range r.notes {
		r.out.note(note)
	}
	if result.Message != "" {
		r.out.note(result.Message)
	}
	return result
}

// aborted looks at Abort itself, because held ends a moment later.
func (r *run) aborted(held context.Context) bool {
	select {
	case <-r.Abort:
		return true
	default:
		return held.Err() != nil
	}
}

func (r *run) toEnd(ctx, held context.Context) (_ lifecycle.Result, err error) {
	r.memoryBytes = r.Granted.MemoryBytes
	r.timeout, err = r.Spec.Timeout.ParseOr(0)
	if err != nil {
		return lifecycle.Result{}, err
	}
	if err := r.start(ctx, held); errors.Is(err, errNeverStarted) {
		return cancelled, nil
	} else if errors.Is(err, errExists) {
		return lost("the pod was deleted"), nil
	} else if err != nil {
		return lifecycle.Result{}, err
	}
	for stop := ctx.Done(); ; {
		stopping := ctx.Err() != nil
		if r.aborted(held) {
			return cancelled, nil
		} else if stopping {
			stop = nil
		}
		now := time.Now()
		r.wake = now.Add(time.Hour)
		r.refresh(held, now)
		r.pod = r.view().withEviction(r.pod)
		r.reportEndpoint(now)
		if r.over(now) {
			result := r.finish()
			result.ImageDigest = imageDigestOf(r.pod)
			return result, nil
		}
		if err := r.step(held, stopping, now); err != nil {
			return lifecycle.Result{}, err
		}
		select {
		case <-r.follower.changed:
		case <-time.After(time.Until(r.wake)):
		case <-stop:
		case <-held.Done():
		}
	}
}

// reached reports whether a time has come, and if not sees to it that the loop wakes then.
func (r *run) reached(t, now time.Time) bool {
	if now.Before(t) && t.Before(r.wake) {
		r.wake = t
	}
	return !now.Before(t)
}

// doubling gives pauses that double from the first up to the longest.
func doubling(first, longest time.Duration) backoff.BackOff {
	return &backoff.ExponentialBackOff{InitialInterval: first, MaxInterval: longest, Multiplier: 2}
}

// refresh brings r.pod up to date.
func (r *run) refresh(held context.Context, now time.Time) {
	if last := r.view().removed(r.follower); last != nil && last.UID == r.pod.UID {
		r.pod, r.gone = last, true
	} else if known := r.view().pod(r.object); known != nil && known.UID == r.pod.UID {
		r.pod = known
	} else if r.reached(r.read.Add(watchPatience), now) {
		// A pod that came and went while the watch was broken would never be told of.
		current := &corev1.Pod{}
		if err := r.client.get(held, r.object, current); err == nil && current.UID == r.pod.UID {
			r.pod = current
		} else if err == nil || apierrors.IsNotFound(err) {
			r.gone = true
		}
		r.read = time.Now()
		r.reached(r.read.Add(watchPatience), now)
	}
}

// over reports whether the pod has no more work to do, or its node has been waited for enough.
func (r *run) over(now time.Time) bool {
	deleted := r.pod.DeletionTimestamp
	return r.gone || hasEnded(r.pod) || holdsScratch(r.pod) ||
		deleted != nil && (r.pod.Spec.NodeName == "" || r.reached(deleted.Add(nodePatience), now)) ||
		r.verdict != nil && r.reached(r.giveUp, now)
}

func (r *run) finish() lifecycle.Result {
	if commandBegan(r.pod) {
		r.out.finish(r.gone || r.pod.DeletionTimestamp != nil || r.pod.Status.Reason == "Evicted")
		r.out.noteMissingLines(printedLines(r.pod))
	}
	if r.verdict == nil {
		r.verdict = verdictOn(r.pod)
	}
	if r.verdict != nil && (r.verdict.Outcome != batch.OutcomeTimedOut || !endedInTime(r.pod, r.timeout)) {
		return *r.verdict
	}
	r.notes = outputsReport(r.pod).Notes
	if r.config.filePlan(r.Attempt).KeepIn != "" && !copiesOutputs(r.pod) {
		r.notes = append(r.notes, "no file of this job was kept, because the server that made its pod kept only output_files")
	}
	return resultOf(r.pod, r.limits)
}

// step does what the state of a pod that has not ended calls for.
func (r *run) step(held context.Context, stopping bool, now time.Time) error {
	job, delay := stateOf(r.pod, jobContainer), delayOf(r.pod, r.view().warning(r.pod))
	if job.Running != nil {
		r.out.follow()
	}
	isCopying := endOf(r.pod, jobContainer) != nil && stateOf(r.pod, outputsContainer).Running != nil
	isEnding := stopping || r.verdict != nil || verdictOn(r.pod) != nil || r.pod.DeletionTimestamp != nil
	if isCopying && !isEnding && !r.markedUnstored {
		err := r.checkCopier(held, now)
		if err != nil {
			return err
		}
	}
	if r.verdict != nil || r.markedUnstored {
		return nil
	}
	if delay.kind == blocked && r.pod.Spec.NodeName == "" {
		delay.detail = r.withUnstoredPods(delay.detail)
	}
	if stateOf(r.pod, inputsContainer).Running != nil {
		r.failingSince = time.Time{} // the job's own image gets a whole wait
	} else if delay.kind == failing && r.failingSince.IsZero() {
		r.failingSince = now
	}
	end, copies := endOf(r.pod, jobContainer), copiesOutputs(r.pod)
	switch earlier := verdictOn(r.pod); {
	case earlier != nil:
		return r.stop(held, *earlier)
	case stopping && (end == nil || copies):
		return r.stop(held, cancelled)
	case r.pod.DeletionTimestamp != nil:
		return nil
	case r.owesConfigMap():
		return r.createConfigMap(held, now)
	case delay.kind == hopeless, delay.kind == failing && !r.failingSince.IsZero() && r.reached(r.failingSince.Add(r.config.PullTimeout), now):
		return r.stop(held, platformError("%s", delay.detail))
	case job.Running != nil && r.timeout > 0 && r.reached(job.Running.StartedAt.Add(r.longestRun()), now):
		return r.stop(held, timedOut(r.timeout))
	case job.Terminated != nil && copies && endOf(r.pod, outputsContainer) == nil && r.signals < mostSignals && r.reached(r.nextSignal, now):
		return r.signalOutputs(held)
	case commandBegan(r.pod):
		r.tellWaiting("")
	case delay.kind != routine && r.reached(r.began.Add(blockedAfter), now), r.reached(r.began.Add(routineAfter), now):
		r.tellWaiting(delay.detail)
	}
	return nil
}

// longestRun is how long the container of a job with a timeout may run before the whole pod is stopped.
// A supervisor stops the command itself, so that its files can be kept, and is given the time to.
func (r *run) longestRun() time.Duration {
	if isSupervised(r.pod) {
		return r.timeout + r.config.KillGrace + supervisorPatience
	}
	return r.timeout + clockStep
}

func (r *run) tellWaiting(detail string) {
	if r.Waiting != nil && (r.waitingFor == nil || *r.waitingFor != detail) {
		r.waitingFor = &detail
		r.Waiting(detail)
	}
}

// change patches the pod. stale is true if the patch named a version that the pod no longer has.
func (r *run) change(held context.Context, change fields) (stale bool, _ error) {
	err := persist(held, func() error {
		err := r.client.patch(held, r.object, types.MergePatchType, change)
		stale = apierrors.IsConflict(err)
		if stale {
			return nil
		}
		return unlessGone(err)
	})
	return stale, err
}

// signalOutputs lets the container that copies the outputs go on. The kubelet now and then fails to
// bring an annotation's file up to date, and tries again only when the pod changes, or after 60 to
// 90 seconds. So each repeat changes the pod.
func (r *run) signalOutputs(held context.Context) error {
	annotations := fields{
		annotationOutputs: outputsSignal(r.pod, r.limits, r.config.filePlan(r.Attempt).CopiesAfterFailure()),
		annotationSignals: strconv.Itoa(r.signals + 1),
	}
	stale, err := r.change(held, fields{"metadata": fields{"annotations": annotations}})
	if !stale {
		r.nextSignal = time.Now().Add(r.signalPauses.NextBackOff())
		r.signals++
	}
	r.wake = time.Now()
	return err
}

// stop ends the pod's processes, and writes the verdict on the pod for any later leader. Deleting
// the pod would take its log too, so it is given a deadline that has passed.
func (r *run) stop(held context.Context, verdict lifecycle.Result) error {
	metadata := fields{"annotations": fields{annotationStopped: verdict.Outcome, annotationWhy: verdict.Message}}
	if verdict.Outcome != batch.OutcomeCancelled {
		// The verdict rests on what the watch has told, which after an outage may be long past.
		metadata["resourceVersion"] = r.pod.ResourceVersion
	}
	stale, err := r.change(held, fields{"metadata": metadata, "spec": fields{"activeDeadlineSeconds": 1}})
	if stale {
		return nil // the watch will bring the news
	}
	if err == nil && !commandBegan(r.pod) {
		// Only a kubelet heeds the deadline, and not during a pull. The finalizer keeps the verdict.
		err = persist(held, func() error { return r.client.delete(held, r.object) })
	}
	if err != nil {
		return fmt.Errorf("the pod could not be stopped: %w", err)
	}
	r.verdict, r.giveUp, r.wake = &verdict, time.Now().Add(r.config.KillGrace+nodePatience), time.Now()
	return nil
}
