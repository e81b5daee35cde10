package plan

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/decode"
	"example.com/sheaf/batch/rules/filecopy"
	"example.com/sheaf/batch/rules/units"
	"example.com/sheaf/batch/rules/validate"
)

// checkElements checks what differs between an array's elements: their items and their paths.
func (b *Builder) checkElements(e *entry, job *decode.Job, template execSize) {
	spec, limits := &job.Spec, b.rules.Limits
	paths := newPathChecker(spec, isFromHail(job))
	misused := findUnexpanded(spec)
	misused.refuse(batch.ArrayIndexVar, &job.Faults)
	if len(spec.Array.Items) == 0 {
		// Only the index varies, so the shortest and the longest stand for all.
		b.labelBytes += paths.check(0, nil, &job.Faults) + paths.check(int(e.count)-1, nil, &job.Faults)
		return
	}
	// Without their number, the last item would look the same as a job that follows the array.
	_, _ = fmt.Fprintln(b.digest, "items", e.count)
	e.items = &items{raw: spec.Array.Items, shared: slices.Clone(b.vars)}
	for i, raw := range e.items.raw {
		var faults validate.Faults
		if size := int64(len(job.Raw) + len(raw)); size > limits.SpecBytes {
			faults.Addf("", "with its template this element's spec is %d bytes, more than the limit of %d (%s)", size, limits.SpecBytes, units.FormatBytes(limits.SpecBytes))
		} else {
			b.digestAndCompact(raw)
			b.vars = decode.Item(b.vars[:0], raw, &faults)
			e.checkItem(i, b.vars, &faults)
			checkItemSize(template, paths.env, b.vars, b.rules.MaxArguments, &faults)
			for _, v := range b.vars {
				misused.refuse(v.Name, &job.Faults)
			}
		}
		if faults.Len() > 0 {
			job.Faults.Merge("/array/items/"+strconv.Itoa(i), &faults)
		} else {
			b.labelBytes += paths.check(i, b.vars, &job.Faults)
		}
		b.labelBytes += int64(len(raw))
		if b.labelBytes > limits.AttributeBytes {
			return
		}
	}
}

func (e *entry) checkItem(i int, vars []batch.Var, faults *validate.Faults) {
	for _, v := range vars {
		switch {
		case v.Name == batch.ArrayIndexVar:
			faults.Addf("/"+v.Name, "is set by the server")
		case v.Name == nameAttribute && e.name == "":
			if e.items.names == nil {
				e.items.names = make([]string, e.count)
			}
			e.items.names[i] = v.Value
		}
	}
}

func asMap(vars []batch.Var) map[string]string {
	m := make(map[string]string, len(vars))
	for _, v := range vars {
		m[v.Name] = v.Value
	}
	return m
}

// Element identifies one job of an array.
type Element struct {
	Index int
	Item  []byte
	// EachParents are the ids that after_each came to for this element.
	EachParents []int64
}

// Expand returns the spec of one element of an array, as a plain job that could be sent instead.
// Fields that do not vary keep the text that they were sent with. A value that would change what a
// path means is a fault, with a pointer relative to the item.
func Expand(template []byte, el Element) (json.RawMessage, error) {
	var valueFaults validate.Faults
	text, err := expand(template, el, &valueFaults)
	return text, cmp.Or(err, valueFaults.Err())
}

// ExpandStored is Expand for an array that was accepted, perhaps before a rule was made. It must stay
// readable, so its values are left to CheckStored.
func ExpandStored(template []byte, el Element) (json.RawMessage, error) {
	return expand(template, el, new(validate.Faults))
}

func expand(template []byte, el Element, valueFaults *validate.Faults) (json.RawMessage, error) {
	spec, err := decode.Spec(template)
	if err != nil {
		return nil, err
	}
	var sent map[string]json.RawMessage
	if err := json.Unmarshal(template, &sent); err != nil {
		return nil, err
	}
	var item []batch.Var
	if len(el.Item) > 0 {
		var faults validate.Faults
		item = decode.Item(nil, el.Item, &faults)
		if faults.Len() > 0 {
			return nil, faults.Err()
		}
	}
	members := map[string]any{}
	for name, value := range sent {
		members[name] = value
	}
	delete(members, "array")
	delete(members, "after_each")

	lookup := filecopy.ElementVariables(el.Index, asMap(item), asMap(spec.Env))
	for _, list := range copyLists(spec) {
		if len(list.copies) == 0 {
			continue
		}
		members[list.field], err = list.expand(lookup, spec.IsFromHail(), valueFaults)
		if err != nil {
			return nil, err
		}
	}
	members["env"] = elementEnv(spec.Env, bytes.HasPrefix(sent["env"], []byte("[")), el.Index, item)
	if attributes := elementAttributes(spec, item); len(attributes) > 0 {
		members["attributes"] = attributes
	}
	if spec.JobID != nil {
		members["job_id"] = *spec.JobID + int64(el.Index)
	}
	for _, id := range el.EachParents {
		spec.ParentIDs = append(spec.ParentIDs, batch.IDRange{First: id, Last: id})
		members["parent_ids"] = spec.ParentIDs
	}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err = encoder.Encode(members)
	return bytes.TrimSpace(out.Bytes()), err
}

// elementEnv keeps the form, list or map, in which env was sent.
func elementEnv(env batch.Env, asList bool, index int, item []batch.Var) any {
	own := append(slices.Clone(item), batch.Var{Name: batch.ArrayIndexVar, Value: strconv.Itoa(index)})
	if asList {
		return append(without(env, own), own...)
	}
	return asMap(slices.Concat([]batch.Var(env), own))
}

// without returns the variables of shared that own does not override.
func without(shared, own []batch.Var) []batch.Var {
	if len(shared) == 0 {
		return nil
	}
	overridden := asMap(own)
	return slices.DeleteFunc(slices.Clone(shared), func(v batch.Var) bool { _, ok := overridden[v.Name]; return ok })
}

// elementAttributes lets an item override any attribute but the array's name, which "after" relies on.
func elementAttributes(spec *batch.Spec, item []batch.Var) map[string]string {
	own := asMap(item)
	if spec.Label() != "" {
		delete(own, nameAttribute)
	}
	attributes := map[string]string{}
	maps.Copy(attributes, spec.Attributes)
	maps.Copy(attributes, own)
	return attributes
}
