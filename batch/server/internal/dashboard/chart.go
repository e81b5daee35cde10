package dashboard

import (
	"fmt"
	"slices"
	"time"

	"example.com/sheaf/batch"
)

// The chart is stretched to fit, so these only set its precision.
const chartWidth, chartHeight = 1000, 100

// chart shows running and finished jobs over time. Each has a scale of its own, since a few jobs run
// while millions finish.
type chart struct {
	// Running, Finished and Failed are SVG paths. Failed is empty if every job that ended succeeded.
	Running, Finished, Failed string
	// MostRunning and Jobs are the tops of the two scales.
	MostRunning, Jobs int64
	Start             time.Time
	Length            string
	// SampleOf is the number of events if only some were read, and otherwise 0.
	SampleOf int64
}

// plot charts a batch's events, which are a sample unless whole is true. It returns nil if no job
// has started or ended.
func plot(events []batch.Event, whole bool) *chart {
	result := &chart{}
	anyEnded := false
	for _, event := range events {
		result.MostRunning = max(result.MostRunning, event.Counts.Running)
		result.Jobs = max(result.Jobs, event.Counts.Total())
		anyEnded = anyEnded || ended(event.Counts) > 0
	}
	if result.MostRunning == 0 && !anyEnded {
		return nil
	}
	last := events[len(events)-1]
	if !whole {
		result.SampleOf = last.Serial
	}
	end := time.Now()
	if last.State.Complete() {
		// What is done to a batch after its end, such as archiving it, would squeeze its run into a corner.
		for len(events) > 1 && events[len(events)-2].Counts == last.Counts {
			events = events[:len(events)-1]
		}
		end = events[len(events)-1].Time
	}
	result.Start = events[0].Time
	length := max(time.Millisecond, end.Sub(result.Start))
	result.Length = duration(length)
	result.Running = stepPath(events, length, result.MostRunning, running)
	result.Finished = stepPath(events, length, result.Jobs, ended)
	if slices.ContainsFunc(events, func(event batch.Event) bool { return unsuccessful(event.Counts) > 0 }) {
		result.Failed = stepPath(events, length, result.Jobs, unsuccessful)
	}
	return result
}

// stepPath returns the SVG path of the area under one count. length and top are the ends of the axes.
func stepPath(events []batch.Event, length time.Duration, top int64, countOf func(batch.Counts) int64) string {
	path := fmt.Appendf(nil, "M0 %d", chartHeight)
	var previous int64
	for _, event := range events {
		n := countOf(event.Counts)
		if n == previous {
			continue
		}
		// A little room is left at the right, or the last step would have no width.
		x := 0.99 * chartWidth * min(1, float64(event.Time.Sub(events[0].Time))/float64(length))
		y := chartHeight * (1 - float64(n)/float64(top))
		path = fmt.Appendf(path, "H%.0fV%.1f", x, y)
		previous = n
	}
	return fmt.Sprintf("%sH%dV%d", path, chartWidth, chartHeight)
}

func running(c batch.Counts) int64 { return c.Running }

func ended(c batch.Counts) int64 { return c.Success + c.Failures() + c.Cancelled }

func unsuccessful(c batch.Counts) int64 { return ended(c) - c.Success }
