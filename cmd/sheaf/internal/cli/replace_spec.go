package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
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

// rawObject is a JSON object whose members keep the form in which they were written.
type rawObject map[string]json.RawMessage

func objectOf(text []byte) rawObject {
	object := rawObject{}
	_ = json.Unmarshal(text, &object)
	if object == nil { // the text has been checked, and may be absent or null
		return rawObject{}
	}
	return object
}

// encodeJSON is for values that cannot fail. It leaves a command's < > & readable.
func encodeJSON(value any) json.RawMessage {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
	return bytes.TrimSpace(text.Bytes())
}

// template is a job from a file, which stands for one stored job or for all the elements of an array.
type template struct {
	stored *storedJobs
	// respell gives an item's variables the job's spelling. It is nil for an array that takes no sheet.
	respell func(item map[string]string) (map[string]string, error)
	// text is without "array" and "after_each", which each element has already had applied.
	text []byte
	// spec is without "array".
	spec    *batch.Spec
	isArray bool
	// forOneJob lets env change an element's own variables.
	forOneJob bool
	count     *int64
	items     []map[string]string
	// itemsDiffer is set once an element's own variables are found not to be those in items.
	itemsDiffer atomic.Bool
	// guesses has a note for each variable that may be an element's own or the template's.
	guesses sync.Map
}

func newTemplate(job jobfile.Value, stored *storedJobs, forOneJob bool) (_ *template, err error) {
	members := objectOf(job.JSON)
	t := &template{stored: stored, forOneJob: forOneJob, isArray: members["array"] != nil && string(members["array"]) != "null"}
	if job.TakesSheet() || !t.isArray {
		t.respell = job.Respeller()
	}
	array := objectOf(members["array"])
	_ = json.Unmarshal(array["items"], &t.items) // they are only compared
	if count := array["count"]; count != nil && json.Unmarshal(count, &t.count) != nil {
		return nil, validate.Invalidf("/array/count", "must be a whole number")
	}
	delete(members, "array")
	t.spec, err = decode.Spec(encodeJSON(members))
	delete(members, "after_each")
	t.text = encodeJSON(members)
	return t, err
}

// specFor is the template as the spec of a stored job.
func (t *template) specFor(ctx context.Context, job batch.Job) ([]byte, error) {
	old, err := decode.Spec(job.Spec)
	if err != nil {
		return nil, err
	}
	index, isElement := indexOf(old)
	switch {
	case !isElement && t.isArray:
		return nil, validate.Invalidf("/array", "cannot be given, since job %d is no element of an array", job.JobID)
	case !isElement && len(t.spec.AfterEach) > 0:
		return nil, validate.Invalidf("/after_each", "cannot be given, since job %d is no element of an array", job.JobID)
	}
	// Most replacements need nothing of the other elements, and ask for nothing.
	array := sync.OnceValues(func() (*storedArray, error) { return t.stored.arrayOf(ctx, job, index, isElement) })
	members := objectOf(t.text)
	if err := t.keepPlace(ctx, members, old, array); err != nil {
		return nil, err
	}
	var item map[string]string
	if isElement {
		item, err = t.itemOf(ctx, old, index, array)
		if err != nil {
			return nil, err
		}
	}
	if index < len(t.items) && isElement && !maps.Equal(t.items[index], withoutInputs(item)) {
		t.itemsDiffer.Store(true)
	}
	if isElement && t.respell != nil {
		item, err = t.respell(item)
		if err != nil {
			return nil, validate.Invalidf("", "%v", err)
		}
	}
	if t.spec.Label() == "" && job.Name != "" && (old.Name != "" || item["name"] != job.Name) {
		members["name"] = encodeJSON(job.Name)
	}
	if !isElement {
		return encodeJSON(members), nil
	}
	return t.expand(members, job, index, item)
}

// keepPlace refuses another length of array, and other parents for each element. It takes out of members
// an "after" that names the job's parents, since the server knows only their ids if they came in
// several bunches. Any other "after" is left for the server to judge.
func (t *template) keepPlace(ctx context.Context, members rawObject, old *batch.Spec, stored func() (*storedArray, error)) error {
	otherAfter := len(t.spec.After) > 0 && !slices.Equal(t.spec.After, old.After)
	if t.count == nil && len(t.spec.AfterEach) == 0 && !otherAfter {
		return nil
	}
	array, err := stored()
	if err != nil {
		return err
	}
	if t.count != nil && *t.count != array.ids.Len() {
		return validate.Invalidf("/array/count", "cannot be changed from %d; to add jobs, use sheaf submit --batch", array.ids.Len())
	}
	if len(t.spec.AfterEach) > 0 {
		if same, err := t.stored.sameAfterEach(ctx, array, t.spec); err != nil || !same {
			return cmp.Or[error](err, validate.Invalidf("/after_each", "cannot be changed; leave it out, or give it as it was"))
		}
	}
	if !otherAfter {
		return nil
	}
	same, err := t.stored.sameAfter(ctx, array, t.spec)
	if same {
		delete(members, "after")
		delete(members, "parent_ids")
	}
	return err
}

// expand makes an element's spec of the template's members.
func (t *template) expand(members rawObject, job batch.Job, index int, item map[string]string) ([]byte, error) {
	for _, v := range t.spec.Env {
		if _, own := item[v.Name]; own && t.changesItem() {
			item[v.Name] = v.Value
		}
	}
	// The template has the first element's id, and not the parents that after_each gave.
	delete(members, "job_id")
	if len(idset.New(slices.Clone(t.spec.ParentIDs)).Without(setOf(job.ParentIDs))) == 0 {
		delete(members, "parent_ids")
	}
	was := objectOf(job.Spec)
	for _, field := range []string{"attributes", "input_files", "output_files"} {
		if members[field] == nil && was[field] != nil && !t.isArray {
			members[field] = was[field]
		}
	}
	for p := range filecopy.Paths(t.spec) {
		if _, err := p.Expand(func(name string) (string, bool) { return "", t.defines(name, item) }); err != nil {
			return nil, validate.Invalidf(p.Pointer(), "%v", err)
		}
	}
	return plan.Expand(encodeJSON(members), plan.Element{Index: index, Item: encodeJSON(item)})
}

func (t *template) changesItem() bool { return t.forOneJob && !t.isArray }

func (t *template) setsVariable(name string) bool {
	return slices.ContainsFunc(t.spec.Env, func(v batch.Var) bool { return v.Name == name })
}

func (t *template) defines(name string, item map[string]string) bool {
	_, inItem := item[name]
	return inItem || name == batch.ArrayIndexVar || t.setsVariable(name)
}

func indexOf(spec *batch.Spec) (index int, isElement bool) {
	for _, v := range spec.Env {
		if v.Name == batch.ArrayIndexVar {
			index, err := strconv.Atoi(v.Value)
			return index, err == nil && index >= 0
		}
	}
	return 0, false
}

// itemOf recovers an array element's item from its spec: the variables that are also attributes.
func (t *template) itemOf(ctx context.Context, old *batch.Spec, index int, array func() (*storedArray, error)) (map[string]string, error) {
	item := map[string]string{}
	for _, v := range old.Env {
		attribute, isAttribute := old.Attributes[v.Name]
		_, inTemplate := t.spec.Attributes[v.Name]
		own := isAttribute && attribute == v.Value
		switch {
		case v.Name == batch.ArrayIndexVar:
			continue
		case t.listsVariable(index, v.Name) && (own || v.Name == "name"):
			own = true
		case inTemplate && t.setsVariable(v.Name):
			if !own || index < len(t.items) || t.changesItem() {
				continue
			}
			var err error
			own, err = t.overrodeDefault(ctx, old, v, array)
			if err != nil {
				return nil, err
			}
		// An item's "name" is no attribute in an array that has a name of its own.
		case v.Name == "name" && !t.setsVariable(v.Name):
			own = true
		}
		if own {
			item[v.Name] = v.Value
		}
	}
	return item, nil
}

func (t *template) listsVariable(index int, name string) (listed bool) {
	if index < len(t.items) {
		_, listed = t.items[index][name]
	}
	return listed
}

// overrodeDefault is for a variable that the template gives in both env and attributes, just as an item
// would. Without the sheet, only a value that differs between elements shows that it came from their items.
func (t *template) overrodeDefault(ctx context.Context, old *batch.Spec, v batch.Var, stored func() (*storedArray, error)) (bool, error) {
	if t.count != nil || slices.Contains(t.spec.Env, v) && t.spec.Attributes[v.Name] == v.Value {
		return false, nil
	}
	array, err := stored()
	if err != nil {
		return false, err
	}
	varies, err := t.stored.varies(ctx, array, old.Name, v.Name)
	if varies {
		t.guesses.Store(v.Name, fmt.Sprintf("%s differs between the elements, so each keeps its own value.", v.Name))
	} else {
		t.guesses.Store(v.Name, fmt.Sprintf("%s was %s in every element, so it is taken for no column of a sheet, and now has the file's value.", v.Name, batch.Quote(v.Value)))
	}
	return varies, err
}

// withoutInputs leaves out the variables that submit added for local inputs.
func withoutInputs(item map[string]string) map[string]string {
	item = maps.Clone(item)
	maps.DeleteFunc(item, func(name, _ string) bool { return strings.HasPrefix(name, jobfile.InputVarPrefix) })
	return item
}

// fieldFlags has the place in a spec of each flag of replace that sets one field.
var fieldFlags = map[string][]string{
	"command": {"command"}, "image": {"image"}, "cpu": {"resources", "cpu"}, "memory": {"resources", "memory"},
}

func withField(text []byte, path []string, value string) []byte {
	if len(path) == 0 {
		return encodeJSON(value)
	}
	object := objectOf(text)
	object[path[0]] = withField(object[path[0]], path[1:], value)
	return encodeJSON(object)
}
