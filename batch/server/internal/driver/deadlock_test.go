package driver

import (
	"testing"

	"example.com/sheaf/batch"
)

func TestWhichBatchGivesWayInADeadlock(t *testing.T) {
	idle := func(id, serviceMcpu int64, waitingMcpu ...int64) idleBatch {
		b := idleBatch{id: id, projectID: 1, services: []batch.Shape{{CoresMcpu: serviceMcpu, Instances: 1}}}
		for _, mcpu := range waitingMcpu {
			b.waiting = append(b.waiting, batch.Shape{CoresMcpu: mcpu})
		}
		return b
	}
	for name, c := range map[string]struct {
		idle []idleBatch
		want int64
	}{
		"its own services leave no room":            {[]idleBatch{idle(1, 3000, 2000)}, 1},
		"one of its jobs fits":                      {[]idleBatch{idle(1, 3000, 2000, 1000)}, 0},
		"two block each other":                      {[]idleBatch{idle(2, 1500, 2000), idle(1, 1500, 2000)}, 2},
		"the other waits for nothing":               {[]idleBatch{idle(1, 1500), idle(2, 1500, 2000)}, 0},
		"the other can go on, and then frees room":  {[]idleBatch{idle(1, 1500, 1000), idle(2, 500, 2500)}, 0},
		"each frees the room that the next needs":   {[]idleBatch{idle(3, 1000, 3000), idle(2, 1000, 2000), idle(1, 1000, 1000)}, 0},
		"the youngest is in no one's way":           {[]idleBatch{idle(1, 1500, 2000), idle(2, 1500, 2000), idle(3, 100, 2000)}, 2},
		"an older one blocks itself and the others": {[]idleBatch{idle(1, 3000, 2000), idle(2, 500, 1000)}, 1},
	} {
		if got := victim(&bounds{capacity: room{mcpu: 4000}}, c.idle); got != c.want {
			t.Errorf("%s: batch %d gives way, want %d", name, got, c.want)
		}
	}
}
