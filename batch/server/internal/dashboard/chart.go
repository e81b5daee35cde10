package dashboard

import (
	"fmt"
	"slices"
	"time"

	"example.com/sheaf/batch"
)

// The chart is stretched to fit, so these only set its precision.
const chartWidth, chartHeight = 1000, 100

// chart is running and finished jobs over time, as SVG paths. Each has a scale of its own, since a
// few jobs run while millions finish.
type chart struct {
	Running, Finished, Failed string
	MostRunning, Jobs         int64
	Start                     time.Time
	Length                    string
	// SampleOf is the number of events if only some were read, and otherwise 0.
	SampleOf int64
}

// plot returns nil if no job has started or ended.
func plot(events []batch.Event, whole bool) *chart {
	c := &chart{}
	var mostEnded int64
	for _, e := range events {
		c.MostRunning, c.Jobs, mostEnded = max(c.MostRunning, e.Counts.Running), max(c.Jobs, e.Counts.Total()), max(mostEnded, ended(e.Counts))
	}
	if c.MostRunning+mostEnded == 0 {
		return nil
	}
	// What is done to a batch after its end, such as archiving it, would squeeze its run into a corner.
	last := events[len(events)-1]
	for n := len(events); n > 1 && last.State.Complete() && events[n-2].Counts == last.Counts; n-- {
		events = events[:n-1]
	}
	end := events[len(events)-1].Time
	if !last.State.Complete() {
		end = time.Now()
	}
	if !whole {
		c.SampleOf = last.Serial
	}
	c.Start = events[0].Time
	length := max(time.Millisecond, end.Sub(c.Start))
	c.Length = duration(length)
	steps := func(top int64, value func(batch.Counts) int64) string {
		path, before := fmt.Appendf(nil, "M0 %d", chartHeight), int64(0)
		for _, e := range events {
			if n := value(e.Counts); n != before {
				// A little room is left at the right, or the last step would have no width.
				x := 0.99 * chartWidth * min(1, float64(e.Time.Sub(c.Start))/float64(length))
				path, before = fmt.Appendf(path, "H%.0fV%.1f", x, chartHeight*(1-float64(n)/float64(top))), n
			}
		}
		return fmt.Sprintf("%sH%dV%d", path, chartWidth, chartHeight)
	}
	c.Running = steps(c.MostRunning, func(n batch.Counts) int64 { return n.Running })
	c.Finished = steps(c.Jobs, ended)
	if slices.ContainsFunc(events, func(e batch.Event) bool { return unsuccessful(e.Counts) > 0 }) {
		c.Failed = steps(c.Jobs, unsuccessful)
	}
	return c
}

func unsuccessful(c batch.Counts) int64 { return ended(c) - c.Success }
