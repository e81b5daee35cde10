package driver_test

import (
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/specstore"
)

// rewriteOnlyBunch puts another spec in the store, as a server without today's checks would have stored it.
func (h harness) rewriteOnlyBunch(entry specstore.Entry) {
	for key, err := range h.Store.List(ctx, h.App.DatabaseID()+"/bunches/") {
		h.must(err)
		bunch, err := specstore.OpenBunch(ctx, h.Store, key)
		h.must(err)
		writer := specstore.NewBunchWriter(key, bunch.Meta())
		writer.Add(entry)
		h.must(h.Store.Delete(ctx, key))
		h.must(h.Store.Put(ctx, key, writer.Finish()))
		return
	}
}

func TestAStoredJobThatWouldRunWronglyEndsInErrorAndCanBeRead(t *testing.T) {
	each(t, func(h harness) {
		id := h.submit(`{"jobs": [{"command": "true"}]}`)
		// The variable is past today's limit, which must not keep the spec from being read.
		item := `{"lr":"0.1","big":"` + strings.Repeat("x", 140_000) + `"}`
		h.rewriteOnlyBunch(specstore.Entry{
			Count: 1, Spec: []byte(`{"command":["echo","${lr}"],"array":{"items":[]}}`), Items: [][]byte{[]byte(item)},
		})
		h.drive()
		h.awaitCounts(id, batch.Counts{Error: 1})
		h.wantStarts(id)

		job, err := h.App.Job(ctx, h.admin, id, 1)
		h.must(err)
		if message := job.Attempts[0].Message; !strings.HasPrefix(message, `/command/1: "${lr}" would reach the program`) {
			h.t.Errorf("the attempt's message is %q", message)
		}
		if !strings.Contains(string(job.Spec), `["echo","${lr}"]`) {
			h.t.Errorf("the spec is shown as %.100s", job.Spec)
		}
	})
}
