package driver

import "time"

// A round costs about as much as a very short job. When many jobs run, their endings share rounds by
// themselves. When few do, they fall out of step, and each pays for a round of its own. So after a
// short attempt, the driver briefly waits for the few others that run. They then start their
// successors together, and stay in step.
const (
	shortAttempt = 40 * time.Millisecond
	fewAttempts  = 3
)

// batchingWindow returns how long a round should wait, after an attempt that ran so long, for
// running attempts of these ages that may be about as short.
func batchingWindow(ran time.Duration, ages []time.Duration) time.Duration {
	if ran > shortAttempt || len(ages) > fewAttempts {
		return 0
	}
	var window time.Duration
	for _, age := range ages {
		window = max(window, ran*5/4-age)
	}
	return window
}

// awaitBatchingWindow takes in the endings that are about to follow the last one.
func (s *leaderSession) awaitBatchingWindow() {
	if len(s.endings) == 0 || s.nRunning == 0 || s.nRunning > fewAttempts || !s.scheduler.HasQueued() {
		return
	}
	now := s.db.Now()
	var ages []time.Duration
	for a := range s.allRunning {
		ages = append(ages, a.ageAt(now))
	}
	last := s.endings[len(s.endings)-1]
	window := batchingWindow(last.EndedAt.Sub(time.UnixMilli(last.StartedAt)), ages)
	if window <= 0 {
		return
	}
	deadline := time.After(window)
	for s.nRunning > 0 {
		select {
		case ended := <-s.reports:
			s.takeReport(ended)
		case <-deadline:
			return
		}
	}
}
