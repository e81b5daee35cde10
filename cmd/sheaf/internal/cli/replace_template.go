package cli

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/jobfile"
	"example.com/sheaf/batch/rules/decode"
	"example.com/sheaf/batch/rules/filecopy"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/plan"
	"example.com/sheaf/batch/rules/validate"
)

// template is a job from a file, which stands for one stored job or for all the elements of an array.
// It is safe for concurrent use.
type template struct {
	stored *storedJobs
	// spec is the job without "array".
	spec *batch.Spec
	// text is also without "after_each", which each element has already had applied.
	text []byte
	// count and items are those of the job's "array", if isArray is set.
	isArray bool
	count   *int64
	items   []map[string]string
	// forOneJob is true if the job to replace was chosen by its id.
	forOneJob bool
	// respell gives an item's variables the job's spelling. It is nil for an array that takes no sheet.
	respell func(item map[string]string) (map[string]string, error)

	// itemsDiffer is set once an element's own variables are found not to be those in items.
	itemsDiffer atomic.Bool
	// guesses has a note for each variable that may be an element's own or the template's.
	guesses sync.Map
}

func newTemplate(job jobfile.Value, stored *storedJobs, forOneJob bool) (*template, error) {
	members := parseObject(job.JSON)
	isArray := members["array"] != nil && string(members["array"]) != "null"
	t := &template{stored: stored, forOneJob: forOneJob, isArray: isArray}
	if job.TakesSheet() || !isArray {
		t.respell = job.Respeller()
	}
	array := parseObject(members["array"])
	_ = json.Unmarshal(array["items"], &t.items) // They are only compared, so a fault in them does no harm.
	if array["count"] != nil {
		if err := json.Unmarshal(array["count"], &t.count); err != nil {
			return nil, validate.Invalidf("/array/count", "must be a whole number")
		}
	}
	delete(members, "array")
	spec, err := decode.Spec(encodeJSON(members))
	if err != nil {
		return nil, err
	}
	t.spec = spec
	delete(members, "after_each")
	t.text = encodeJSON(members)
	return t, nil
}

// itemAt returns the item that the file gives for an index, if it gives one.
func (t *template) itemAt(index int64) (map[string]string, bool) {
	if index >= int64(len(t.items)) {
		return nil, false
	}
	return t.items[index], true
}

// changesItem reports whether the template's env may change an element's own variables.
func (t *template) changesItem() bool { return t.forOneJob && !t.isArray }

// specFor returns the template as the spec of a stored job.
func (t *template) specFor(ctx context.Context, read batch.Job) ([]byte, error) {
	job, err := newStoredJob(read)
	if err != nil {
		return nil, err
	}
	const noElement = "cannot be given, since job %d is no element of an array"
	if job.element == nil && t.isArray {
		return nil, validate.Invalidf("/array", noElement, job.JobID)
	}
	if job.element == nil && len(t.spec.AfterEach) > 0 {
		return nil, validate.Invalidf("/after_each", noElement, job.JobID)
	}
	if err := t.checkCount(ctx, job); err != nil {
		return nil, err
	}
	if err := t.checkAfterEach(ctx, job); err != nil {
		return nil, err
	}
	members := parseObject(t.text)
	if err := t.dropUnchangedAfter(ctx, members, job); err != nil {
		return nil, err
	}
	if job.element == nil {
		t.keepName(members, job, nil)
		return encodeJSON(members), nil
	}
	item, err := t.itemFor(ctx, job)
	if err != nil {
		return nil, err
	}
	t.keepName(members, job, item)
	return t.expand(members, job, item)
}

// checkCount refuses a different length of array.
func (t *template) checkCount(ctx context.Context, job *storedJob) error {
	if t.count == nil {
		return nil
	}
	same, err := t.stored.hasLength(ctx, job, *t.count)
	if err != nil || same {
		return err
	}
	const advice = "to add jobs, use sheaf submit --batch"
	if job.element.Count == 0 {
		return validate.Invalidf("/array/count", "cannot be changed; %s", advice)
	}
	return validate.Invalidf("/array/count", "cannot be changed from %d; %s", job.element.Count, advice)
}

// checkAfterEach refuses different parents for each element.
func (t *template) checkAfterEach(ctx context.Context, job *storedJob) error {
	if len(t.spec.AfterEach) == 0 {
		return nil
	}
	same, err := t.stored.sameAfterEach(ctx, job, t.spec)
	if err != nil || same {
		return err
	}
	return validate.Invalidf("/after_each", "cannot be changed; leave it out, or give it as it was")
}

// dropUnchangedAfter removes an "after" that names the job's parents, since the server knows only their ids
// if they came in several bunches. Any other "after" is left for the server to judge.
func (t *template) dropUnchangedAfter(ctx context.Context, members rawObject, job *storedJob) error {
	if len(t.spec.After) == 0 || slices.Equal(t.spec.After, job.spec.After) {
		return nil
	}
	same, err := t.stored.sameAfter(ctx, job, t.spec)
	if err != nil {
		return err
	}
	if same {
		delete(members, "after")
		delete(members, "parent_ids")
	}
	return nil
}

// itemFor returns an element's own variables, spelled as the template spells them.
func (t *template) itemFor(ctx context.Context, job *storedJob) (map[string]string, error) {
	item, err := t.currentItem(ctx, job)
	if err != nil {
		return nil, err
	}
	if fileItem, ok := t.itemAt(job.element.Index); ok && !maps.Equal(fileItem, withoutInputs(item)) {
		t.itemsDiffer.Store(true)
	}
	if t.respell == nil {
		return item, nil
	}
	item, err = t.respell(item)
	if err != nil {
		return nil, validate.Invalidf("", "%v", err)
	}
	return item, nil
}

// keepName gives the job's name to a template that has none, unless the job's item will name it anyway.
func (t *template) keepName(members rawObject, job *storedJob, item map[string]string) {
	isNamedByItem := job.spec.Name == "" && item["name"] == job.Name
	if t.spec.Label() == "" && job.Name != "" && !isNamedByItem {
		members["name"] = encodeJSON(job.Name)
	}
}

// expand makes an element's spec from the template's members.
func (t *template) expand(members rawObject, job *storedJob, item map[string]string) ([]byte, error) {
	for _, v := range t.spec.Env {
		if _, isOwn := item[v.Name]; isOwn && t.changesItem() {
			item[v.Name] = v.Value
		}
	}
	// The template has the first element's id, and lacks the parents that after_each gave.
	delete(members, "job_id")
	newParents := idset.New(slices.Clone(t.spec.ParentIDs)).Without(job.ParentRanges)
	if len(newParents) == 0 {
		delete(members, "parent_ids")
	}
	old := parseObject(job.Spec)
	for _, field := range []string{"attributes", "input_files", "output_files"} {
		if members[field] == nil && old[field] != nil && !t.isArray {
			members[field] = old[field]
		}
	}
	if err := t.checkPathVariables(item); err != nil {
		return nil, err
	}
	return plan.Expand(encodeJSON(members), plan.Element{Index: int(job.element.Index), Item: encodeJSON(item)})
}

// checkPathVariables refuses a path that uses a variable which an element with this item would not have.
func (t *template) checkPathVariables(item map[string]string) error {
	lookUp := func(name string) (value string, defined bool) {
		_, inItem := item[name]
		return "", inItem || name == batch.ArrayIndexVar || hasVariable(t.spec.Env, name)
	}
	for path := range filecopy.Paths(t.spec) {
		if _, err := path.Expand(lookUp); err != nil {
			return validate.Invalidf(path.Pointer(), "%v", err)
		}
	}
	return nil
}
