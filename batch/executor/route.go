package executor

import (
	"context"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
)

// Route returns an executor that hands the attempts whose spec matches to an adapter, and all others
// straight to base. The adapter must run them on base, whose Info is the result's.
func Route(base Executor, matches func(*batch.Spec) bool, adapter Executor) Executor {
	return router{Executor: base, matches: matches, adapter: adapter}
}

type router struct {
	Executor
	matches func(*batch.Spec) bool
	adapter Executor
}

func (r router) Run(ctx context.Context, attempt Attempt, attemptIO IO) lifecycle.Result {
	if r.matches(attempt.Spec) {
		return r.adapter.Run(ctx, attempt, attemptIO)
	}
	return r.Executor.Run(ctx, attempt, attemptIO)
}
