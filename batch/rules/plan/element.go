package plan

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strconv"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/decode"
	"example.com/sheaf/batch/rules/filecopy"
	"example.com/sheaf/batch/rules/validate"
)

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
func Expand(template []byte, element Element) (json.RawMessage, error) {
	var valueFaults validate.Faults
	text, err := expand(template, element, &valueFaults)
	if err != nil {
		return nil, err
	}
	return text, valueFaults.Err()
}

// ExpandStored is Expand for an array that was accepted, perhaps before a rule was made. It must stay
// readable, so its values are left to CheckStored.
func ExpandStored(template []byte, element Element) (json.RawMessage, error) {
	return expand(template, element, new(validate.Faults))
}

func expand(template []byte, element Element, valueFaults *validate.Faults) (json.RawMessage, error) {
	spec, err := decode.Spec(template)
	if err != nil {
		return nil, err
	}
	var sent map[string]json.RawMessage
	if err := json.Unmarshal(template, &sent); err != nil {
		return nil, err
	}
	var item []batch.Var
	if len(element.Item) > 0 {
		var faults validate.Faults
		item = decode.Item(nil, element.Item, &faults)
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

	lookup := filecopy.ElementVariables(element.Index, asMap(item), asMap(spec.Env))
	for _, list := range copyLists(spec) {
		if len(list.copies) == 0 {
			continue
		}
		members[list.field], err = list.expand(lookup, spec.IsFromHail(), valueFaults)
		if err != nil {
			return nil, err
		}
	}
	members["env"] = elementEnv(spec.Env, bytes.HasPrefix(sent["env"], []byte("[")), element.Index, item)
	if attributes := elementAttributes(spec, item); len(attributes) > 0 {
		members["attributes"] = attributes
	}
	if spec.JobID != nil {
		members["job_id"] = *spec.JobID + int64(element.Index)
	}
	for _, id := range element.EachParents {
		spec.ParentIDs = append(spec.ParentIDs, singleID(id))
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
	return slices.DeleteFunc(slices.Clone(shared), func(v batch.Var) bool {
		_, ok := overridden[v.Name]
		return ok
	})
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
