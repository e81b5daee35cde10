package dashboard

import (
	"fmt"
	"slices"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/query"
)

// failureGroups is a batch's failed jobs, grouped by why they failed.
type failureGroups struct {
	Groups []*failureGroup
	// Read is how many of the batch's Total failures the groups were made from.
	Read, Total int64
}

type failureGroup struct {
	Reason string
	// Message is that of the first job.
	Message string
	// N is the size of the group. Jobs has its first few, and More counts the others.
	N, More int64
	Jobs    []query.Failure
}

func reasonOf(r lifecycle.Result) string {
	switch {
	case r.ExitCode == nil:
		return fromSnakeCase(string(r.Outcome))
	case r.Outcome == batch.OutcomeExited:
		return fmt.Sprint("Exit code ", *r.ExitCode)
	}
	return fmt.Sprintf("%s, exit code %d", fromSnakeCase(string(r.Outcome)), *r.ExitCode)
}

// groupFailures puts the largest group first. Errors of the platform differ only in their messages,
// so those are told apart by what comes before any colon.
func groupFailures(failures []query.Failure, counts batch.Counts) failureGroups {
	const (
		shownJobs     = 4
		maxErrorKinds = 8
	)
	all := failureGroups{Read: int64(len(failures)), Total: counts.Failures()}
	byKey := map[string]*failureGroup{}
	errorKinds := map[string]bool{}
	for _, failure := range failures {
		reason := reasonOf(failure.Result)
		key := reason
		kind, _, _ := strings.Cut(failure.Message, ":")
		if failure.Outcome == batch.OutcomeError && (errorKinds[kind] || len(errorKinds) < maxErrorKinds) {
			errorKinds[kind] = true
			key += kind
		}
		group := byKey[key]
		if group == nil {
			group = &failureGroup{Reason: reason, Message: failure.Message}
			byKey[key] = group
			all.Groups = append(all.Groups, group)
		}
		group.N++
		if len(group.Jobs) < shownJobs {
			group.Jobs = append(group.Jobs, failure)
		} else {
			group.More++
		}
	}
	slices.SortStableFunc(all.Groups, func(a, b *failureGroup) int { return int(b.N - a.N) })
	return all
}
