package db

import (
	"slices"
	"sync"
)

// signals tells this process of its own commits at once. What other servers commit is found by polling, so a
// signal only ever saves time.
type signals struct {
	driver, backgroundTask, webhook chan struct{}
	watchers                        *watchers
}

type watchers struct {
	mu sync.Mutex
	// byBatch says of each channel whether it is for every change, or only for the batch's end.
	byBatch map[int64]map[chan struct{}]bool
}

func newSignals() signals {
	return signals{
		driver:         newSignal(),
		backgroundTask: newSignal(),
		webhook:        newSignal(),
		watchers:       &watchers{byBatch: map[int64]map[chan struct{}]bool{}},
	}
}

// newSignal returns a channel that keeps one signal until it is received. Further ones merge with that.
func newSignal() chan struct{} { return make(chan struct{}, 1) }

// pendingSignals are those that one transaction sends when it commits.
type pendingSignals struct {
	driver, backgroundTask, webhook bool
	// batches are those that have changed.
	batches []int64
	// ended are those of them that are complete or deleted.
	ended []int64
}

// signalIf never blocks.
func signalIf(wanted bool, signal chan struct{}) {
	if !wanted {
		return
	}
	select {
	case signal <- struct{}{}:
	default:
	}
}

func (s signals) send(pending *pendingSignals) {
	signalIf(pending.driver, s.driver)
	signalIf(pending.backgroundTask, s.backgroundTask)
	signalIf(pending.webhook, s.webhook)
	if len(pending.batches) == 0 {
		return
	}
	s.watchers.mu.Lock()
	defer s.watchers.mu.Unlock()
	for _, id := range pending.batches {
		for watcher, everyChange := range s.watchers.byBatch[id] {
			signalIf(everyChange || slices.Contains(pending.ended, id), watcher)
		}
	}
}

// DriverWoken signals that there is a wakeup to take. It is for one receiver.
func (d *DB) DriverWoken() <-chan struct{} { return d.signals.driver }

// BackgroundTaskAdded signals that there is a background task. It is for one receiver.
func (d *DB) BackgroundTaskAdded() <-chan struct{} { return d.signals.backgroundTask }

// WebhookAdded signals that there is a callback to deliver. It is for one receiver.
func (d *DB) WebhookAdded() <-chan struct{} { return d.signals.webhook }

// Watch signals every change to a batch, or only its end, until stop is called. Watch first and read afterwards,
// or a change in between goes unnoticed.
func (d *DB) Watch(batchID int64, everyChange bool) (changed <-chan struct{}, stop func()) {
	signal := newSignal()
	w := d.signals.watchers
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
