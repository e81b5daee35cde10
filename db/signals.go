package db

import (
	"slices"
	"sync"
)

// signals tells this process of its own commits at once. What other servers commit is found by
// polling, so a signal only ever saves time.
type signals struct {
	driver, backgroundTask, webhook chan struct{}
	watchers                        *watchers
}

type watchers struct {
	mu sync.Mutex
	// byBatch says of each signal whether it is for every change, or only for the batch's end.
	byBatch map[int64]map[chan struct{}]bool
}

func newSignals() signals {
	signal := func() chan struct{} { return make(chan struct{}, 1) }
	return signals{signal(), signal(), signal(), &watchers{byBatch: map[int64]map[chan struct{}]bool{}}}
}

// pendingSignals is the signals of one transaction.
type pendingSignals struct {
	driver, backgroundTask, webhook bool
	// ended are those of the batches that are complete or deleted.
	batches, ended []int64
}

func nudge(signal chan struct{}, wanted bool) {
	if !wanted {
		return
	}
	select {
	case signal <- struct{}{}:
	default:
	}
}

func (s signals) send(r *pendingSignals) {
	nudge(s.driver, r.driver)
	nudge(s.backgroundTask, r.backgroundTask)
	nudge(s.webhook, r.webhook)
	if len(r.batches) == 0 {
		return
	}
	s.watchers.mu.Lock()
	defer s.watchers.mu.Unlock()
	for _, id := range r.batches {
		for watcher, everyChange := range s.watchers.byBatch[id] {
			nudge(watcher, everyChange || slices.Contains(r.ended, id))
		}
	}
}

// DriverWoken signals that there is a wakeup to take. It is for one receiver.
func (d *DB) DriverWoken() <-chan struct{} { return d.signals.driver }

// BackgroundTaskAdded signals that there is a chore. It is for one receiver.
func (d *DB) BackgroundTaskAdded() <-chan struct{} { return d.signals.backgroundTask }

// WebhookAdded signals that there is a callback to deliver. It is for one receiver.
func (d *DB) WebhookAdded() <-chan struct{} { return d.signals.webhook }

// Watch signals every change to a batch, or only its end, until stop is called. Watch first and
// read afterwards, or a change in between goes unnoticed.
func (d *DB) Watch(batchID int64, everyChange bool) (changed <-chan struct{}, stop func()) {
	w, signal := d.signals.watchers, make(chan struct{}, 1)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byBatch[batchID] == nil {
		w.byBatch[batchID] = map[chan struct{}]bool{}
	}
	w.byBatch[batchID][signal] = everyChange
	return signal, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.byBatch[batchID], signal)
		if len(w.byBatch[batchID]) == 0 {
			delete(w.byBatch, batchID)
		}
	}
}
