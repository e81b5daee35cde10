package dashboard

import (
	"fmt"
	"slices"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/query"
)

type failureGroups struct {
	Groups []*failureGroup
	// Groups were made from Read of the batch's Total failures.
	Read, Total int64
}

type failureGroup struct {
	// Message is that of the first job.
	Reason, Message string
	N, More         int64
	Jobs            []query.Failure
}

func reasonOf(r lifecycle.Result) string {
	switch {
	case r.ExitCode == nil:
		return words(string(r.Outcome))
	case r.Outcome == batch.OutcomeExited:
		return fmt.Sprint("Exit code ", *r.ExitCode)
	}
	return fmt.Sprintf("%s, exit code %d", words(string(r.Outcome)), *r.ExitCode)
}

// groupFailures puts the largest group first. Errors of the platform differ only in their messages,
// so those are told apart by what comes before any colon.
func groupFailures(failures []query.Failure, counts batch.Counts) failureGroups {
	const shownJobs, mostKindsOfError = 4, 8
	all, byKey := failureGroups{Read: int64(len(failures)), Total: counts.Failed + counts.Error}, map[string]*failureGroup{}
	kinds := map[string]bool{}
	for _, f := range failures {
		key := reasonOf(f.Result)
		if kind, _, _ := strings.Cut(f.Message, ":"); f.Outcome == batch.OutcomeError && (kinds[kind] || len(kinds) < mostKindsOfError) {
			key, kinds[kind] = key+kind, true
		}
		g := byKey[key]
		if g == nil {
			g = &failureGroup{Reason: reasonOf(f.Result), Message: f.Message}
			byKey[key], all.Groups = g, append(all.Groups, g)
		}
		g.N++
		if len(g.Jobs) < shownJobs {
			g.Jobs = append(g.Jobs, f)
		} else {
			g.More++
		}
	}
	slices.SortStableFunc(all.Groups, func(a, b *failureGroup) int { return int(b.N - a.N) })
	return all
}
