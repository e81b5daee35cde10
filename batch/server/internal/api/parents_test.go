package api_test

import (
	"testing"

	"example.com/sheaf/batch"
)

func TestAJobsReplyCanOmitTheListOfParents(t *testing.T) {
	each(t, func(h *harness) {
		b := h.create(`{"jobs": ` + bunchOf(align, align, afterAlign) + `}`)
		merge := jobPath(b, 3)
		h.get(merge + "?omit_parent_ids").is(200).has(`{"parent_ranges": ["1-2"], "parent_ids": null}`)
		h.post(merge+"/cancel?omit_parent_ids=perhaps", "").refused(batch.CodeInvalid, "omit_parent_ids")
		h.get(merge + "?omit_parent_ids=false").is(200).has(`{"state": "Pending", "parent_ids": [1, 2]}`)
		h.post(merge+"/cancel", "").is(200).has(`{"state": "Cancelled", "parent_ids": [1, 2]}`)
	})
}
