package schedule

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/sizing"
)

// plain is a job that says nothing of preemption.
func plain(mcpu int64) batch.Shape {
	return batch.Shape{Pool: "p", CoresMcpu: mcpu, MemoryBytes: 1, Preemptible: true}
}

func with(shape batch.Shape, change func(*batch.Shape)) batch.Shape {
	change(&shape)
	return shape
}

func firm(mcpu int64) batch.Shape {
	return with(plain(mcpu), func(s *batch.Shape) { s.Preemptible = false })
}

type simState int

const (
	simReady simState = iota
	simRunning
	simDone
)

type simJob struct {
	name  string
	batch Batch
	id    int64
	shape batch.Shape
	state simState
	// attempts counts those that have begun, and stops those that were stopped for another job.
	attempts, stops int
	startedAt       int64
	stopping        bool
	// awaits is the stopped attempts that must end before its command begins.
	awaits []lifecycle.AttemptID
}

func (j *simJob) running() RunningJob {
	return RunningJob{BatchID: j.batch.ID, JobID: j.id, Attempt: j.attempts, ProjectID: j.batch.ProjectID, Shape: j.shape, StartedAt: j.startedAt}
}

// sim plays the driver and the database.
type sim struct {
	*Scheduler
	t interface {
		Helper()
		Fatalf(string, ...any)
	}
	jobs     []*simJob
	shapeIDs map[batch.Shape]int64
	batches  int64
	clock    int64
	peeks    int
}

func machineSim(t *testing.T) *sim {
	return &sim{t: t, Scheduler: ForMachine(nil, Resources{Mcpu: 8000, Memory: 100, GPUs: 4}, 0), shapeIDs: map[batch.Shape]int64{}}
}

// enqueue makes a batch. Its jobs are called name, or name1, name2 and so on.
func (s *sim) enqueue(name string, b Batch, shapes ...batch.Shape) {
	s.batches++
	b.ID, b.ProjectID = s.batches, cmp.Or(b.ProjectID, 1)
	for i, shape := range shapes {
		j := &simJob{name: name, batch: b, id: int64(i + 1), shape: shape}
		if len(shapes) > 1 {
			j.name += fmt.Sprint(i + 1)
		}
		s.shapeIDs[shape] = cmp.Or(s.shapeIDs[shape], int64(len(s.shapeIDs)+1))
		s.jobs = append(s.jobs, j)
	}
	s.Enqueue(b)
}

func (s *sim) submit(name string, userID int64, shapes ...batch.Shape) {
	s.enqueue(name, Batch{UserID: userID}, shapes...)
	s.round()
}

func (s *sim) where(matches func(*simJob) bool) []*simJob {
	return slices.DeleteFunc(slices.Clone(s.jobs), func(j *simJob) bool { return !matches(j) })
}

func (s *sim) in(state simState) []*simJob {
	return s.where(func(j *simJob) bool { return j.state == state })
}

func (s *sim) job(batchID, jobID int64) *simJob {
	return s.where(func(j *simJob) bool { return j.batch.ID == batchID && j.id == jobID })[0]
}

func (s *sim) peek(batchID int64, limit int, skip Skip) (head []Candidate, _ error) {
	s.peeks++
	for _, j := range s.jobs {
		if j.batch.ID != batchID || j.state != simReady || len(head) == limit {
			continue
		}
		if !slices.Contains(skip.Chosen, j.id) && !slices.Contains(skip.Pools, j.shape.Pool) && !slices.Contains(skip.ShapeIDs, ShapeID{Shared: s.shapeIDs[j.shape]}) {
			head = append(head, Candidate{JobID: j.id, ShapeID: ShapeID{Shared: s.shapeIDs[j.shape]}, Shape: j.shape, Attempt: j.attempts + 1, WasStopped: j.stops > 0})
		}
	}
	return head, nil
}

func (s *sim) round() Choice {
	if !s.MayStartMore() {
		return Choice{}
	}
	s.clock++
	choice, _ := s.Choose(s.peek)
	s.RecordChoice(choice)
	for _, start := range choice.Starts {
		for _, id := range start.JobIDs {
			j := s.job(start.BatchID, id)
			j.state, j.attempts, j.startedAt = simRunning, j.attempts+1, s.clock
			s.AddRunning(j.batch.UserID, j.batch.ProjectID, j.shape)
			s.NoteStart(j.running(), choice.Backfill)
			j.awaits = choice.Stops[j.running().ID()]
			for _, victim := range j.awaits {
				s.job(victim.BatchID, victim.JobID).stopping = true
			}
		}
	}
	return choice
}

// finish ends a running job's attempt, or cancels a job that waits.
func (s *sim) finish(j *simJob) {
	if j.state == simRunning {
		s.RemoveRunning(j.batch.UserID, j.batch.ProjectID, j.shape)
		s.NoteEnd(j.running().ID())
	}
	j.state = simDone
	if j.stopping {
		j.state, j.stopping, j.stops = simReady, false, j.stops+1
	}
	if slices.ContainsFunc(s.in(simReady), func(other *simJob) bool { return other.batch.ID == j.batch.ID }) {
		s.Enqueue(j.batch)
	} else {
		s.Dequeue(j.batch.ID)
	}
}

func (s *sim) end(names ...string) {
	for _, name := range names {
		s.finish(s.where(func(j *simJob) bool { return j.name == name })[0])
		s.round()
	}
}

// want takes the running jobs, with a minus before each that is being stopped.
func (s *sim) want(want string) {
	s.t.Helper()
	var names []string
	for _, j := range s.in(simRunning) {
		names = append(names, map[bool]string{true: "-"}[j.stopping]+j.name)
	}
	if got := strings.Join(names, " "); got != want {
		s.t.Fatalf("running: %s, want %s", got, want)
	}
}

func TestASmallJobPassesALargeOneAndIsStoppedForIt(t *testing.T) {
	s := machineSim(t)
	s.submit("long", 1, plain(100))
	s.submit("large", 2, plain(16000))
	s.submit("small", 3, plain(1000), plain(1000))
	s.want("long small1 small2")
	s.end("small1", "long")
	s.want("large -small2")
	s.end("small2")
	s.want("large")
	s.end("large")
	s.want("small2")
}

func TestNothingIsStoppedForASmallJobOnABusyMachine(t *testing.T) {
	s := machineSim(t)
	s.submit("wide", 1, plain(6000))
	s.submit("one", 1, many(4, plain(1000))...)
	s.submit("two", 2, plain(2000))
	s.end("one1")
	s.want("wide one2")
	s.end("one2")
	s.want("wide two")
}

func TestASmallJobThatWaitsForMemoryDoesNotIdleTheCores(t *testing.T) {
	s := machineSim(t)
	hungry := with(plain(1000), func(shape *batch.Shape) { shape.MemoryBytes = s.capacity.Memory * 6 / 10 })
	s.submit("first", 1, hungry)
	s.submit("second", 2, hungry)
	s.submit("small", 3, plain(1000))
	s.want("first small")
}

func TestALargeJobIsProtectedFromAUserWhoComesBeforeIt(t *testing.T) {
	for name, owner := range map[string]int64{"its user has the long job": 1, "its user had the last turn": 2} {
		t.Run(name, func(t *testing.T) {
			s := machineSim(t)
			s.submit("long", 1, plain(100))
			s.submit("earlier", 2, plain(100))
			s.end("earlier")
			s.submit("large", owner, plain(16000))
			s.submit("small", 3, plain(7000))
			s.submit("newcomer", 4, plain(1000))
			s.want("long small")
			s.end("long")
			s.want("large -small")
		})
	}
}

func TestWhichJobsMayNotPass(t *testing.T) {
	for name, c := range map[string]struct {
		userID int64
		shapes []batch.Shape
	}{
		"one that is not preemptible": {3, []batch.Shape{firm(1000)}},
		"one behind such a job":       {3, []batch.Shape{firm(1000), plain(1000)}},
		"a service":                   {3, []batch.Shape{with(plain(1000), func(s *batch.Shape) { s.Instances = 1 })}},
		"the same user's":             {2, []batch.Shape{plain(1000)}},
	} {
		t.Run(name, func(t *testing.T) {
			s := machineSim(t)
			s.submit("long", 1, plain(100))
			s.submit("large", 2, plain(16000))
			s.submit("small", c.userID, c.shapes...)
			s.want("long")
		})
	}
}

func TestAUsersOwnUrgentJobGoesFirstAndIsNeverStopped(t *testing.T) {
	s := machineSim(t)
	s.submit("long", 1, plain(100))
	s.submit("large", 1, plain(16000))
	s.enqueue("urgent", Batch{UserID: 1, Priority: 1}, plain(1000))
	s.round()
	s.end("long")
	s.want("urgent")
}

func TestOnlyTheYoungestJobsInTheWayAreStopped(t *testing.T) {
	memory := func(n int64) batch.Shape { return with(plain(100), func(s *batch.Shape) { s.MemoryBytes = n }) }
	gpus := func(n int) batch.Shape { return with(plain(100), func(s *batch.Shape) { s.GPU = n }) }
	for name, c := range map[string]struct {
		long, large batch.Shape
		small       []batch.Shape
		want        string
	}{
		"cores":                        {plain(4000), plain(6000), many(4, plain(1000)), "large s1 s2 -s3 -s4"},
		"memory":                       {memory(50), memory(70), many(4, memory(10)), "large s1 s2 s3 -s4"},
		"GPUs":                         {gpus(2), gpus(3), []batch.Shape{gpus(1), gpus(1), plain(100)}, "large s1 -s2 s3"},
		"a large one spares the young": {plain(4000), plain(6000), []batch.Shape{plain(3000), plain(1000)}, "large -s1 s2"},
		"none":                         {plain(6000), plain(6000), many(2, plain(1000)), "large s1 s2"},
	} {
		t.Run(name, func(t *testing.T) {
			s := machineSim(t)
			s.submit("long", 1, c.long)
			s.submit("large", 2, c.large)
			s.submit("s", 3, c.small...)
			s.end("long")
			s.want(c.want)
		})
	}
}

func TestALargeJobDoesNotWaitForOlderJobsThatAreNotInItsWay(t *testing.T) {
	s := machineSim(t)
	s.submit("old", 1, plain(100), plain(4000))
	s.submit("large", 2, plain(7000))
	s.submit("small", 3, plain(3000))
	s.end("old2")
	s.want("old1 large -small")
}

func TestJobsThatPassedACancelledJobAreNotStoppedForALaterOne(t *testing.T) {
	s := machineSim(t)
	s.submit("long", 1, plain(100))
	s.submit("large", 2, plain(16000))
	s.submit("small", 3, plain(1000))
	s.end("large")
	s.submit("later", 2, plain(16000))
	s.end("long")
	s.want("small")
}

func TestAJobThatPassedTwoIsStoppedForTheSecond(t *testing.T) {
	s := machineSim(t)
	s.submit("long", 1, plain(4000))
	s.submit("large", 2, plain(7000))
	s.submit("larger", 3, plain(8000))
	s.submit("small", 4, plain(1000))
	s.end("long")
	s.want("large small")
	s.end("large")
	s.want("larger -small")
}

func TestAStreamOfLargeJobsStopsAJobOnlyOnce(t *testing.T) {
	s := machineSim(t)
	s.submit("long", 1, plain(100))
	s.submit("large", 2, many(3, plain(16000))...)
	s.submit("small", 3, many(3, plain(1000))...)
	s.end("long", "small1", "small2", "small3")
	s.want("large1")
	s.end("large1", "small1", "small2")
	s.want("small3")
	s.end("small3")
	s.want("large2")
}

func TestBackfillStaysWithinAClustersPoolAndAProjectsLimit(t *testing.T) {
	oneWorker := batch.Scaling{MaxWorkers: 1}
	elsewhere := with(plain(1000), func(s *batch.Shape) { s.Pool = "q" })
	s := machineSim(t)
	s.Scheduler = ForCluster(sizing.Pools{{Name: "p", Cores: 8, Scaling: oneWorker}, {Name: "q", Cores: 8, Scaling: oneWorker}})
	s.submit("long", 1, plain(100))
	s.submit("large", 2, plain(8000))
	s.submit("small", 3, plain(1000), elsewhere)
	s.end("long")
	s.want("large -small1 small2")

	s = machineSim(t)
	s.sharedPools["p"] = true
	s.coreLimits[Scope{"p", 1}] = coreLimit{allocation: 4000, hardLimit: 4000}
	s.coreLimits[Scope{"p", 2}] = coreLimit{allocation: 4000}
	s.submit("long", 1, plain(100))
	s.submit("large", 2, plain(4000))
	s.submit("small", 3, many(9, plain(1000))...)
	s.enqueue("other", Batch{UserID: 4, ProjectID: 2}, plain(1000))
	s.round()
	s.end("long")
	s.want("large -small1 -small2 -small3 other")
}

func TestAJobOnReservedCoresIsNotStopped(t *testing.T) {
	s := machineSim(t)
	s.submit("long", 1, plain(100))
	s.submit("large", 2, plain(16000))
	s.enqueue("small", Batch{UserID: 3, ProjectID: 2}, plain(1000))
	s.round()
	s.coreLimits[Scope{"p", 2}] = coreLimit{allocation: 1000, reserved: 1000}
	s.end("long")
	s.want("small")
}

func TestUsersWhoWaitBehindALargeJobCostNoQuery(t *testing.T) {
	s := machineSim(t)
	s.submit("long", 1, plain(100))
	for userID := range int64(20) {
		s.submit("large", userID+2, many(2, plain(16000))...)
	}
	s.peeks = 0
	if s.submit("small", 99, plain(1000)); s.peeks != 1 {
		t.Errorf("starting one job took %d looks", s.peeks)
	}
	s.want("long small")
}
