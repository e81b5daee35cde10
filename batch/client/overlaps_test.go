package client_test

import (
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/client"
)

func TestPathsAreComparedAcrossBunches(t *testing.T) {
	w := idle(t)
	pipeline := func(mergeAfter ...string) client.Submission {
		submission := client.NewBatch("").Add(
			job("a").Output("o", "batch://parts/a.txt"),
			job("b").After("a").Input("batch://parts/a.txt", "in").OptionalOutput("o", "batch://parts/b.txt"),
			job("merge").After(mergeAfter...).OptionalInput("batch://parts", "in").NoOutputs(),
		).Submission()
		submission.BunchSpecs = 2
		return submission
	}

	_, dryErr := w.DryRun(t.Context(), pipeline("a"))
	_, err := w.Submit(t.Context(), pipeline("a"))
	for _, err := range []error{dryErr, err} {
		fault := refusal(t, err, batch.CodeInvalid).Faults[0]
		if fault.Job != 2 || fault.Pointer != "/input_files/0/from" || !strings.Contains(fault.Detail, `add "b" to "after"`) {
			t.Errorf("got %+v", fault)
		}
	}
	equal(t, "batches that are left", len(w.batches()), 0)

	// The bunches of a dry run have no edges, and must not be refused for that.
	equal(t, "jobs in the dry run", got(w.DryRun(t.Context(), pipeline("b")))(t).NJobs, 3)
	id := got(w.Submit(t.Context(), pipeline("b")))(t).BatchID
	spec := string(got(w.Job(t.Context(), id, 3))(t).Spec)
	if !strings.Contains(spec, `"output_files":[]`) || !strings.Contains(spec, `"optional":true`) {
		t.Errorf("the last job's spec is %s", spec)
	}
}
