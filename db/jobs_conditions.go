package db

import (
	"fmt"
	"strings"

	"example.com/sheaf/batch/rules/lifecycle"
)

// Where a query selects jobs by a lifecycle rule, its condition is built here from the rule itself, so that
// the two cannot disagree.

// These lists of states follow "state IN".
var (
	runningStates  = stateList(lifecycle.JobState.IsRunning)
	readyStates    = stateList(lifecycle.JobState.IsReady)
	releasedStates = stateList(lifecycle.JobState.ReleasesChildren)
	statesToSweep  = stateList(lifecycle.JobState.NeedsSweep)
)

// stateList lists the states for which a rule holds, in parentheses.
func stateList(rule func(lifecycle.JobState) bool) string {
	var numbers []int64
	for _, state := range lifecycle.StatesWhere(rule) {
		numbers = append(numbers, int64(state))
	}
	if len(numbers) == 0 {
		return "(NULL)" // SQL has no empty list, and nothing is equal to NULL.
	}
	return "(" + numberList(numbers) + ")"
}

// jobsWhere returns a condition on the table j that selects the jobs for which a rule holds under a cancel. It
// asks the rule about every state with every value of always_run and parent_failed, so the rule must not
// depend on the number of pending parents.
func jobsWhere(cancel lifecycle.Cancel, rule func(lifecycle.Job) bool) string {
	var cases strings.Builder
	everHolds := map[lifecycle.JobState]bool{}
	for _, alwaysRun := range []bool{false, true} {
		for _, parentFailed := range []bool{false, true} {
			states := stateList(func(state lifecycle.JobState) bool {
				progress := lifecycle.Progress{State: state, ParentFailed: parentFailed}
				holds := rule(lifecycle.Job{Progress: progress, AlwaysRun: alwaysRun, Cancel: cancel})
				everHolds[state] = everHolds[state] || holds
				return holds
			})
			fmt.Fprintf(&cases, " WHEN j.always_run = %t AND j.parent_failed = %t THEN j.state IN %s",
				alwaysRun, parentFailed, states)
		}
	}
	// The first term adds nothing to the meaning, but it lets the planner seek in jobs_by_state.
	candidates := stateList(func(state lifecycle.JobState) bool { return everHolds[state] })
	return "j.state IN " + candidates + " AND CASE" + cases.String() + " END"
}

// jobsChangedBy returns a condition on the table j that selects the jobs that an event changes under a cancel.
func jobsChangedBy(cancel lifecycle.Cancel, event lifecycle.Event) string {
	return jobsWhere(cancel, func(job lifecycle.Job) bool { return lifecycle.Step(job, event) != job.Progress })
}
