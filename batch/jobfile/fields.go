package jobfile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"slices"

	"example.com/sheaf/batch"
)

// Fields are what the command line sets in the jobs of a script or a list of commands, which have no
// place for a spec's fields. They win over a script's directives. A field that is empty sets nothing.
type Fields struct {
	CPU, Memory batch.Quantity
	GPU         *int
	Image       string
	Timeout     batch.Duration
	Env         batch.Env

	// Array and TakesSheet are for a script only.
	Array      *Indexes
	TakesSheet bool
}

// SetFields applies to the jobs that are read afterwards. It is for a script or a list of commands.
func (f *File) SetFields(fields Fields) error {
	f.fields = fields
	if f.script == nil {
		return nil
	}
	if fields.TakesSheet && f.script.indexes(fields) != nil {
		return errors.New("--each and --array, also as a directive, each make an array of the script; give only one of them")
	}
	f.Settings = f.script.settings(fields)
	return nil
}

func (fields Fields) applyTo(spec *batch.Spec) {
	spec.Resources.CPU = cmp.Or(fields.CPU, spec.Resources.CPU)
	spec.Resources.Memory = cmp.Or(fields.Memory, spec.Resources.Memory)
	if fields.GPU != nil {
		spec.Resources.GPU = *fields.GPU
	}
	spec.Image = cmp.Or(fields.Image, spec.Image)
	spec.Timeout = cmp.Or(fields.Timeout, spec.Timeout)
	for _, v := range fields.Env {
		setVariable(spec, v.Name, v.Value)
	}
}

// json is the fields as the members of a spec, without a command.
func (fields Fields) json() []byte {
	var spec batch.Spec
	fields.applyTo(&spec)
	var members map[string]json.RawMessage
	_ = json.Unmarshal(encode(spec), &members) // it has just been encoded
	delete(members, "command")
	return encode(members)
}

// encode is for values that cannot fail. It leaves a command's < > & readable.
func encode(value any) []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
	return bytes.TrimSpace(text.Bytes())
}

func setVariable(spec *batch.Spec, name, value string) {
	spec.Env = slices.DeleteFunc(spec.Env, func(v batch.Var) bool { return v.Name == name })
	spec.Env = append(spec.Env, batch.Var{Name: name, Value: value})
}

// variable returns the value that a spec gives a variable, and whether it gives one.
func variable(spec *batch.Spec, name string) (string, bool) {
	for _, v := range slices.Backward(spec.Env) {
		if v.Name == name {
			return v.Value, true
		}
	}
	return "", false
}
