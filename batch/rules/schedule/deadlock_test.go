package schedule

import (
	"testing"

	"example.com/sheaf/batch"
)

func TestWhichBatchGivesWayInADeadlock(t *testing.T) {
	idle := func(id, serviceMcpu int64, waitingMcpu ...int64) IdleBatch {
		b := IdleBatch{ID: id, ProjectID: 1, Services: []batch.Shape{{CoresMcpu: serviceMcpu, Instances: 1}}}
		for _, mcpu := range waitingMcpu {
			b.Waiting = append(b.Waiting, batch.Shape{CoresMcpu: mcpu})
		}
		return b
	}
	for name, c := range map[string]struct {
		idle []IdleBatch
		want int64
	}{
		"its own services leave no room":            {[]IdleBatch{idle(1, 3000, 2000)}, 1},
		"one of its jobs fits":                      {[]IdleBatch{idle(1, 3000, 2000, 1000)}, 0},
		"two block each other":                      {[]IdleBatch{idle(2, 1500, 2000), idle(1, 1500, 2000)}, 2},
		"the other waits for nothing":               {[]IdleBatch{idle(1, 1500), idle(2, 1500, 2000)}, 0},
		"the other can go on, and then frees room":  {[]IdleBatch{idle(1, 1500, 1000), idle(2, 500, 2500)}, 0},
		"each frees the room that the next needs":   {[]IdleBatch{idle(3, 1000, 3000), idle(2, 1000, 2000), idle(1, 1000, 1000)}, 0},
		"the youngest is in no one's way":           {[]IdleBatch{idle(1, 1500, 2000), idle(2, 1500, 2000), idle(3, 100, 2000)}, 2},
		"an older one blocks itself and the others": {[]IdleBatch{idle(1, 3000, 2000), idle(2, 500, 1000)}, 1},
	} {
		if got := ForMachine(nil, Resources{Mcpu: 4000}, 0).DeadlockVictim(c.idle); got != c.want {
			t.Errorf("%s: batch %d gives way, want %d", name, got, c.want)
		}
	}
}
