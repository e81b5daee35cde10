package dashboard

import (
	"example.com/sheaf/batch"
)

// segment is one state's part of a progress bar.
type segment struct {
	State batch.JobState
	N     int64
	// Start and Width are percentages of the bar.
	Start, Width string
}

// segmentOrder fills a bar from the left with the jobs that have ended.
var segmentOrder = []batch.JobState{
	batch.Success, batch.Failed, batch.Errored, batch.Cancelled, batch.Running, batch.Ready, batch.Pending,
}

// segments divides a bar among the states that have jobs. Each is wide enough to see.
func segments(counts batch.Counts) []segment {
	minWeight := float64(counts.Total()) / 60
	weight := func(n int64) float64 { return max(float64(n), minWeight) }
	var all []segment
	var whole float64
	for _, state := range segmentOrder {
		n := *counts.Of(state)
		if n > 0 {
			all = append(all, segment{State: state, N: n})
			whole += weight(n)
		}
	}
	var start float64
	for i := range all {
		width := weight(all[i].N)
		all[i].Start = percent(start, whole)
		all[i].Width = percent(width, whole)
		start += width
	}
	return all
}
