package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/client"
)

// explain places each fault at the flag or the line that it comes from.
func (r *replacer) explain(err error) error {
	if refusal, ok := errors.AsType[*batch.Error](err); !ok || len(refusal.Faults) == 0 {
		return err
	}
	return listFaults(faultsOf(err), func(f client.Fault) string {
		for flag := range r.fields {
			if f.Pointer == "/"+strings.Join(fieldFlags[flag], "/") {
				return "--" + flag + ": " + f.Detail
			}
		}
		if r.src == nil {
			return f.String()
		}
		return r.src.describeFault(r.fileJob, f)
	})
}

// describeJobSet returns a text such as "3 jobs (1-2,7)".
func describeJobSet(ids []int64) string {
	return fmt.Sprintf("%s (%s)", count(len(ids), "job"), firstIDs(describeIDs(ids)))
}

func (r *replacer) report() error {
	if len(r.replaced) == 0 {
		return fmt.Errorf("every job named %s is running or has succeeded, so none was replaced", batch.Quote(r.name))
	}
	if r.template != nil {
		r.noteVariables()
	}
	slices.Sort(r.rollouts)
	result := map[string]any{
		"batch_id":   r.batchID,
		"n_replaced": len(r.replaced),
		"replaced":   describeIDs(r.replaced),
		"skipped":    describeIDs(r.skipped),
		"rollouts":   describeIDs(r.rollouts),
	}
	return r.print(result, func() {
		r.printf("Batch %d: %s replaced.", r.batchID, describeJobSet(r.replaced))
		if len(r.skipped) > 0 {
			r.printf("Left alone, since they had started: %s.", describeJobSet(r.skipped))
		}
		for _, service := range r.rollouts {
			r.printf("Job %d is a running service, so a rollout has begun: sheaf rollout status %d %[1]d",
				service, r.batchID)
		}
		if r.nEnded > 0 {
			r.printf("To run those that had ended: sheaf rerun %d", r.batchID)
		}
	})
}

// noteVariables says where the elements' variables may not be what the user expects.
func (r *replacer) noteVariables() {
	if r.template.itemsDiffer.Load() {
		r.notef("The items in %s were not used: each element keeps its variables. "+
			"To change one, replace that job by its id, with env and no array.", clean(r.src.name))
	}
	for _, note := range r.template.guesses.Range {
		r.notef("%s", clean(note.(string)))
	}
}
