package driver

import "time"

// A round costs about as much as a very short job. With many running, their endings share rounds by
// themselves; with few, they fall out of step and each pays for its own.
const (
	shortAttempt = 40 * time.Millisecond
	fewAttempts  = 3
)

// companyDue returns how long a round should wait, after an attempt that ran so long, for running
// ones of these ages that may be as short. They then start their successors together, and stay in step.
func companyDue(ran time.Duration, ages []time.Duration) (wait time.Duration) {
	if ran > shortAttempt || len(ages) > fewAttempts {
		return 0
	}
	for _, age := range ages {
		wait = max(wait, ran*5/4-age)
	}
	return wait
}

// awaitCompany takes in the endings that are about to follow the last one.
func (t *term) awaitCompany(note func(report)) {
	if len(t.endings) == 0 || t.nLive == 0 || t.nLive > fewAttempts || len(t.scheduler.batches) == 0 {
		return
	}
	last, now := t.endings[len(t.endings)-1], t.db.Now()
	var ages []time.Duration
	for _, attempts := range t.live {
		for _, a := range attempts {
			ages = append(ages, now.Sub(time.UnixMilli(a.StartedAt)))
		}
	}
	wait := companyDue(last.EndedAt.Sub(time.UnixMilli(last.StartedAt)), ages)
	for deadline := time.After(wait); wait > 0 && t.nLive > 0; {
		select {
		case r := <-t.ended:
			note(r)
		case <-deadline:
			return
		}
	}
}
