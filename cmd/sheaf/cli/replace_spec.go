package cli

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/decode"
	"example.com/sheaf/batch/jobfile"
	"example.com/sheaf/batch/plan"
)

// rawObject is a JSON object whose members keep the form in which they were written.
type rawObject map[string]json.RawMessage

func objectOf(text []byte) rawObject {
	object := rawObject{}
	if _ = json.Unmarshal(text, &object); object == nil { // the text has been checked, and may be absent or null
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
	// text is without "array" and "after_each", which each element has already had applied.
	text    []byte
	spec    *batch.Spec
	isArray bool
	// forOneJob lets env change an element's own variables.
	forOneJob bool
	items     []map[string]string
	// itemsDiffer is set once an element's own variables are found not to be those in items.
	itemsDiffer atomic.Bool
}

func newTemplate(text []byte, forOneJob bool) (*template, error) {
	members := objectOf(text)
	t := &template{forOneJob: forOneJob, isArray: members["array"] != nil && string(members["array"]) != "null"}
	_ = json.Unmarshal(objectOf(members["array"])["items"], &t.items) // they are only compared
	delete(members, "array")
	delete(members, "after_each")
	var err error
	t.text = encodeJSON(members)
	t.spec, err = decode.Spec(t.text)
	return t, err
}

// specFor is the template as the spec of a stored job.
func (t *template) specFor(job batch.Job) ([]byte, error) {
	old, err := decode.Spec(job.Spec)
	if err != nil {
		return nil, err
	}
	members, was := objectOf(t.text), objectOf(job.Spec)
	index, item, isElement := t.elementOf(old)
	if t.spec.Label() == "" && job.Name != "" && (old.Name != "" || item["name"] != job.Name) {
		members["name"] = encodeJSON(job.Name)
	}
	switch {
	case !isElement && t.isArray:
		return nil, batch.Invalidf("/array", "cannot be given, since job %d is no element of an array", job.JobID)
	case !isElement:
		return encodeJSON(members), nil
	case index < len(t.items) && !maps.Equal(t.items[index], withoutInputs(item)):
		t.itemsDiffer.Store(true)
	}
	for _, v := range t.spec.Env {
		if _, own := item[v.Name]; own && t.forOneJob && !t.isArray {
			item[v.Name] = v.Value
		}
	}
	// The template has the first element's id, and not the parents that after_each gave.
	delete(members, "job_id")
	if areParents(t.spec.ParentIDs, job.ParentIDs) {
		delete(members, "parent_ids")
	}
	for _, field := range []string{"attributes", "input_files", "output_files"} {
		if members[field] == nil && was[field] != nil && !t.isArray {
			members[field] = was[field]
		}
	}
	for p := range t.spec.Paths() {
		if _, err := p.Expand(func(name string) (string, bool) { return "", t.defines(name, item) }); err != nil {
			return nil, batch.Invalidf(p.Pointer(), "%v", err)
		}
	}
	return plan.Expand(encodeJSON(members), plan.Element{Index: index, Item: encodeJSON(item)})
}

func (t *template) setsVariable(name string) bool {
	return slices.ContainsFunc(t.spec.Env, func(v batch.Var) bool { return v.Name == name })
}

func (t *template) defines(name string, item map[string]string) bool {
	_, inItem := item[name]
	return inItem || name == batch.ArrayIndexVar || t.setsVariable(name)
}

// elementOf recovers an array element's index and item from its spec. An item's variables are those
// that are also attributes, unless the template itself gives them as both.
func (t *template) elementOf(old *batch.Spec) (index int, item map[string]string, isElement bool) {
	item = map[string]string{}
	for _, v := range old.Env {
		attribute, isAttribute := old.Attributes[v.Name]
		_, inTemplate := t.spec.Attributes[v.Name]
		switch {
		case v.Name == batch.ArrayIndexVar:
			n, err := strconv.Atoi(v.Value)
			index, isElement = n, err == nil && n >= 0
		case inTemplate && t.setsVariable(v.Name):
		// An item's "name" is no attribute in an array that has a name of its own.
		case isAttribute && attribute == v.Value, v.Name == "name" && !t.setsVariable(v.Name):
			item[v.Name] = v.Value
		}
	}
	if !isElement {
		return 0, nil, false
	}
	return index, item, true
}

// withoutInputs leaves out the variables that submit added for local inputs.
func withoutInputs(item map[string]string) map[string]string {
	item = maps.Clone(item)
	maps.DeleteFunc(item, func(name, _ string) bool { return strings.HasPrefix(name, jobfile.InputVarPrefix) })
	return item
}

func areParents(ids []batch.IDRange, parents []int64) bool {
	var all []batch.IDRange
	for _, id := range parents {
		all = append(all, batch.IDRange{First: id, Last: id})
	}
	return len(batch.NewIDSet(ids).Without(batch.NewIDSet(all))) == 0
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
