package schedule

import (
	"errors"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"example.com/sheaf/batch"
)

func cores(n int64) batch.Shape { return batch.Shape{CoresMcpu: 1000 * n, MemoryBytes: n} }

func many(n int, shape batch.Shape) []batch.Shape { return slices.Repeat([]batch.Shape{shape}, n) }

// bench is a scheduler with its queues in memory.
type bench struct {
	*Scheduler
	queues  map[int64][]batch.Shape
	owners  map[int64]Batch
	running []placed // oldest first
	peeks   int
}

type placed struct {
	batchID int64
	shape   batch.Shape
}

func newBench(nCores, memory int64) *bench {
	return &bench{Scheduler: ForMachine(nil, Resources{Mcpu: 1000 * nCores, Memory: memory}, 0), queues: map[int64][]batch.Shape{}, owners: map[int64]Batch{}}
}

func (b *bench) add(q Batch, shapes ...batch.Shape) {
	b.queues[q.ID], b.owners[q.ID] = append(b.queues[q.ID], shapes...), q
	b.Enqueue(q)
}

// peek takes a job's place in its queue as its id, and its cores and GPUs as the id of its shape.
func (b *bench) peek(batchID int64, limit int, skip Skip) (head []Candidate, _ error) {
	b.peeks++
	for at, shape := range b.queues[batchID] {
		shapeID := ShapeID{Shared: shape.CoresMcpu + int64(shape.GPU)<<32}
		if len(head) < limit && !slices.Contains(skip.Chosen, int64(at)) && !slices.Contains(skip.Pools, shape.Pool) && !slices.Contains(skip.ShapeIDs, shapeID) {
			head = append(head, Candidate{JobID: int64(at), ShapeID: shapeID, Shape: shape})
		}
	}
	return head, nil
}

// round returns how many jobs each batch started.
func (b *bench) round() (map[int64]int, Choice) {
	c, _ := b.Choose(b.peek)
	b.RecordChoice(c)
	started := map[int64]int{}
	for _, s := range c.Starts {
		owner := b.owners[s.BatchID]
		var left []batch.Shape
		for at, shape := range b.queues[s.BatchID] {
			if !slices.Contains(s.JobIDs, int64(at)) {
				left = append(left, shape)
				continue
			}
			b.AddRunning(owner.UserID, owner.ProjectID, shape)
			b.running = append(b.running, placed{s.BatchID, shape})
		}
		b.queues[s.BatchID] = left
		started[s.BatchID] += len(s.JobIDs)
	}
	return started, c
}

func (b *bench) end(i int) {
	owner := b.owners[b.running[i].batchID]
	b.RemoveRunning(owner.UserID, owner.ProjectID, b.running[i].shape)
	b.running = slices.Delete(b.running, i, i+1)
}

func (b *bench) wantRound(t *testing.T, want map[int64]int) {
	t.Helper()
	if got, _ := b.round(); !maps.Equal(got, want) {
		t.Fatalf("the round started %v, want %v", got, want)
	}
}

func TestUsersShareCoresNotJobs(t *testing.T) {
	b := newBench(12, 1000)
	b.add(Batch{1, 1, 100, 1}, many(50, cores(1))...)
	b.add(Batch{2, 1, 100, 1}, many(50, cores(1))...) // neither priority nor a second batch buys a larger share
	b.add(Batch{3, 2, -100, 1}, many(50, cores(2))...)
	b.add(Batch{4, 3, 0, 1}, many(50, batch.Shape{CoresMcpu: 250})...)
	b.wantRound(t, map[int64]int{1: 4, 3: 2, 4: 16})
}

func TestAShareThatIsNotWantedGoesToOthers(t *testing.T) {
	b := newBench(8, 1000)
	b.add(Batch{1, 1, 0, 1}, cores(1))
	b.add(Batch{2, 2, 0, 1}, many(50, cores(1))...)
	b.wantRound(t, map[int64]int{1: 1, 2: 7})
}

func TestANewcomerGetsFreedCoresUntilLevel(t *testing.T) {
	b := newBench(4, 1000)
	b.add(Batch{1, 1, 0, 1}, many(50, cores(1))...)
	b.wantRound(t, map[int64]int{1: 4})
	b.add(Batch{2, 2, 0, 1}, many(50, cores(1))...)
	for _, next := range []int64{2, 2, 1, 1} {
		b.end(0)
		b.wantRound(t, map[int64]int{next: 1})
	}
}

func TestUsersTakeTurnsOnOneCore(t *testing.T) {
	b := newBench(1, 1000)
	for id := range int64(3) {
		b.add(Batch{id + 1, id + 1, 0, 1}, many(5, cores(1))...)
	}
	for _, next := range []int64{1, 2, 3, 1, 2, 3} {
		b.wantRound(t, map[int64]int{next: 1})
		b.end(0)
	}
}

func TestAUsersBatchesGoByPriorityThenID(t *testing.T) {
	b := newBench(1, 1000)
	for id, priority := range map[int64]int{1: -1, 2: 0, 3: 0, 4: 5, 5: 0} {
		b.add(Batch{id, 1, priority, 1}, cores(1))
	}
	b.Enqueue(Batch{5, 1, 1, 1})
	for _, next := range []int64{4, 5, 2, 3, 1} {
		b.wantRound(t, map[int64]int{next: 1})
		b.end(0)
	}
}

func TestSmallJobsDoNotStarveALargeOne(t *testing.T) {
	small := batch.Shape{CoresMcpu: 1000, MemoryBytes: 10}
	for name, c := range map[string]struct {
		owner Batch
		shape batch.Shape
	}{
		"same user":    {Batch{2, 1, 1, 1}, cores(4)},
		"another user": {Batch{2, 3, 0, 1}, cores(4)},
		"by memory":    {Batch{2, 3, 0, 1}, batch.Shape{CoresMcpu: 1000, MemoryBytes: 95}},
		"oversized":    {Batch{2, 3, 0, 1}, cores(64)},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(4, 100)
			b.add(Batch{1, 1, 0, 1}, many(1000, small)...)
			b.add(Batch{3, 2, 0, 1}, many(1000, small)...)
			b.round()
			b.add(c.owner, c.shape)
			for ended := 0; len(b.queues[2]) > 0; ended++ {
				if ended == 8 {
					t.Fatal("the machine turned over twice, and the large job still waits")
				}
				b.end(0)
				b.round()
			}
		})
	}
}

func TestJobsOfABatchStartInOrder(t *testing.T) {
	b := newBench(4, 100)
	b.add(Batch{1, 1, 0, 1}, cores(1), cores(4), cores(1))
	for range 3 {
		b.wantRound(t, map[int64]int{1: 1})
		b.wantRound(t, nil)
		b.end(0)
	}
}

func TestAnOversizedJobRunsAlone(t *testing.T) {
	for _, shape := range []batch.Shape{cores(16), {CoresMcpu: 100, MemoryBytes: 101}} {
		b := newBench(4, 100)
		b.add(Batch{1, 1, 0, 1}, shape)
		b.add(Batch{2, 2, 0, 1}, many(9, cores(1))...)
		b.wantRound(t, map[int64]int{1: 1})
		if b.MayStartMore() {
			t.Errorf("there is room beside %+v", shape)
		}
		b.end(0)
		b.wantRound(t, map[int64]int{2: 4})
	}
}

func TestALongRoundIsCutShort(t *testing.T) {
	wide, deep := newBench(1e6, 1e9), newBench(1e6, 1e9)
	for id := range int64(maxBatchesPerPass + 1) {
		wide.add(Batch{id + 1, 1, 0, 1}, cores(1))
	}
	deep.add(Batch{1, 1, 0, 1}, many(MaxJobsPerPass+1, cores(1))...)
	for b, most := range map[*bench]int{wide: maxBatchesPerPass, deep: MaxJobsPerPass} {
		if _, c := b.round(); !c.CutShort || len(b.running) != most {
			t.Errorf("the first round started %d, want %d; cut short: %v", len(b.running), most, c.CutShort)
		}
		if _, c := b.round(); c.CutShort || len(b.running) != most+1 || b.MayStartMore() {
			t.Errorf("two rounds started %d, want all %d; cut short: %v", len(b.running), most+1, c.CutShort)
		}
	}
}

func TestAFailedRoundChangesNothing(t *testing.T) {
	b, broken := newBench(2, 100), errors.New("broken")
	b.add(Batch{1, 1, 0, 1}, cores(1))
	b.add(Batch{2, 1, 0, 1}, cores(1))
	_, err := b.Choose(func(batchID int64, limit int, skip Skip) ([]Candidate, error) {
		if batchID == 2 {
			return nil, broken
		}
		return b.peek(batchID, limit, skip)
	})
	if !errors.Is(err, broken) {
		t.Fatalf("choose gave %v", err)
	}
	b.wantRound(t, map[int64]int{1: 1, 2: 1})
}

func TestEveryJobStartsAndNoneOverCapacity(t *testing.T) {
	shapes := rapid.Custom(func(t *rapid.T) batch.Shape {
		return batch.Shape{CoresMcpu: rapid.Int64Range(1, 10_000).Draw(t, "mcpu"), MemoryBytes: rapid.Int64Range(1, 120).Draw(t, "memory")}
	})
	rapid.Check(t, func(t *rapid.T) {
		b := newBench(8, 100)
		for id := range rapid.Int64Range(1, 8).Draw(t, "batches") {
			q := Batch{id + 1, rapid.Int64Range(1, 3).Draw(t, "user"), rapid.IntRange(-1, 1).Draw(t, "priority"), 1}
			b.add(q, rapid.SliceOfN(shapes, 0, 20).Draw(t, "jobs")...)
		}
		for b.round(); len(b.running) > 0; b.round() {
			var used Resources
			for _, p := range b.running {
				used = used.Plus(Resources{Mcpu: p.shape.CoresMcpu, Memory: p.shape.MemoryBytes})
			}
			if len(b.running) > 1 && !b.capacity.Covers(used) {
				t.Fatalf("%+v run together", b.running)
			}
			b.end(rapid.IntRange(0, len(b.running)-1).Draw(t, "ends"))
		}
		for id, left := range b.queues {
			if len(left) > 0 {
				t.Fatalf("the machine is idle, but batch %d has %v", id, left)
			}
		}
		if b.total != (Resources{}) {
			t.Fatalf("an idle machine counts %+v as used", b.total)
		}
	})
}

func TestTinyJobsAreCappedInNumberAndStillShared(t *testing.T) {
	b := newBench(16, 1000)
	b.Scheduler = ForMachine(nil, b.capacity, 100)
	b.add(Batch{ID: 1, UserID: 1}, many(500, batch.Shape{CoresMcpu: 1})...)
	b.add(Batch{ID: 2, UserID: 2}, many(500, batch.Shape{CoresMcpu: 100})...)
	b.wantRound(t, map[int64]int{1: 50, 2: 50})
}

func inPool(name string, n int64) batch.Shape { return batch.Shape{Pool: name, CoresMcpu: 1000 * n} }

func TestAFullPoolKeepsRoomForItsLargeJobAndHoldsUpNoOther(t *testing.T) {
	b := newBench(100, 100)
	b.coreLimits[wholePool("a")] = coreLimit{allocation: 4000, hardLimit: 4000}
	b.add(Batch{1, 1, 0, 1}, inPool("a", 1), inPool("a", 4), inPool("a", 1), inPool("b", 1))
	b.add(Batch{2, 1, 0, 1}, inPool("a", 1), inPool("b", 1))
	b.wantRound(t, map[int64]int{1: 2, 2: 1})
	b.end(0)
	b.wantRound(t, map[int64]int{1: 1})
	if last := b.running[len(b.running)-1].shape; last != inPool("a", 4) {
		t.Errorf("%+v took the room", last)
	}
}

func TestBatchesBehindAFullPoolCostNoQuery(t *testing.T) {
	b := newBench(100, 100)
	b.coreLimits[wholePool("a")] = coreLimit{allocation: 1000, hardLimit: 1000}
	for id := range int64(3 * maxBatchesPerPass) {
		b.add(Batch{id + 1, 1, 0, 1}, inPool("a", 1))
	}
	for _, c := b.round(); c.CutShort; {
		_, c = b.round()
	}
	b.peeks = 0
	b.end(0)
	if b.wantRound(t, map[int64]int{2: 1}); b.peeks > 4 {
		t.Errorf("starting one job took %d looks", b.peeks)
	}
}

func TestAJobThatCannotFitBesideAServiceHoldsUpNoOther(t *testing.T) {
	b := newBench(4, 100)
	b.add(Batch{1, 1, 0, 1}, batch.Shape{CoresMcpu: 1000, Instances: 2}, cores(3), cores(1))
	b.add(Batch{2, 1, 0, 1}, cores(64), cores(1))
	b.wantRound(t, map[int64]int{1: 2, 2: 1})
	for range 3 {
		b.end(0)
	}
	b.wantRound(t, map[int64]int{1: 1})
}
