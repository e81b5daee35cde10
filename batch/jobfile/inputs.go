package jobfile

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/decode"
	"example.com/sheaf/batch/rules/filecopy"
	"example.com/sheaf/batch/rules/glob"
	"example.com/sheaf/batch/rules/validate"
)

// InputVarPrefix, followed by an input's index, names a variable that is added to an array's items
// when no single template gives the paths of their uploads.
const InputVarPrefix = "SHEAF_INPUT_"

const batchScheme = "batch://"

func isRemote(from string) bool { return from == "" || strings.Contains(from, "://") }

// HasLocalInputs reports whether the job has an input that is, or may expand to, a local path.
func (v Value) HasLocalInputs() bool {
	return slices.ContainsFunc(v.inputs(), func(c batch.FileCopy) bool { return !isRemote(c.From) })
}

// inputs returns the job's input_files. A faulty list gives nil, and is left for the server to report.
func (v Value) inputs() (copies []batch.FileCopy) {
	list := v.member("input_files")
	if list == nil {
		return nil
	}
	if err := json.Unmarshal(list, &copies); err != nil {
		return nil
	}
	return copies
}

// Rewrite points a job's local inputs at the batch's folder, and adds them to Uploads. Its error
// has faults with pointers into the job.
func (in *Inputs) Rewrite(job Value) (Value, error) {
	if !job.HasLocalInputs() {
		return job, nil
	}
	spec, err := decode.Spec(job.JSON)
	if err != nil {
		return job, err
	}
	var faults validate.Faults
	copies := spec.InputFiles
	elements := elementsOf(spec, &faults)
	for i := 0; i < len(copies) && faults.Len() == 0; i++ {
		from, err := in.rewrite(copies[i], elements, InputVarPrefix+strconv.Itoa(i))
		copies[i].From = from
		if err != nil {
			faults.Addf(fmt.Sprintf("/input_files/%d/from", i), "%v", err)
		}
	}
	if faults.Len() > 0 {
		return job, faults.Err()
	}
	list, _ := json.Marshal(copies)
	job = job.with("input_files", list)
	if elements != nil && elements.changed {
		array, _ := json.Marshal(map[string]any{"items": elements.items})
		job = job.with("array", array)
	}
	return job, nil
}

// elements has the variables of an array's jobs.
type elements struct {
	env map[string]string
	// items is empty for an array that is given by a count, unless variables have had to be added.
	items []map[string]string
	count int
	// changed is set once a variable has been added to the items.
	changed bool
}

func elementsOf(spec *batch.Spec, faults *validate.Faults) *elements {
	if spec.Array == nil {
		return nil
	}
	// The server refuses an array beyond these bounds.
	count := min(max(spec.Array.Len(), 0), batch.DefaultLimits().IDsPerBatch)
	e := &elements{env: valuesOf(spec.Env), count: int(count)}
	for i, raw := range spec.Array.Items[:min(len(spec.Array.Items), e.count)] {
		var own validate.Faults
		e.items = append(e.items, valuesOf(decode.Item(nil, raw, &own)))
		faults.Merge("/array/items/"+strconv.Itoa(i), &own)
	}
	return e
}

func valuesOf(vars []batch.Var) map[string]string {
	values := make(map[string]string, len(vars))
	for _, v := range vars {
		values[v.Name] = v.Value
	}
	return values
}

func (e *elements) variables(index int) filecopy.Variables {
	if index >= len(e.items) {
		return filecopy.ElementVariables(index, nil, e.env)
	}
	return filecopy.ElementVariables(index, e.items[index], e.env)
}

// expand does for one element what the server will do, so that both refuse and skip the same copies.
func (e *elements) expand(input batch.FileCopy, index int) (from string, skipped bool, _ error) {
	expanded, skipped, fault := filecopy.Expand(input, e.variables(index))
	switch {
	case fault == nil:
		return expanded.From, skipped, nil
	case fault.Variable != "":
		return "", false, fmt.Errorf("the variable %s %s", batch.Quote(fault.Variable), fault.Problem)
	}
	return "", false, fmt.Errorf("%q %s", fault.End, fault.Problem)
}

// expandText is expand for a text that has only variables which the element is known to have.
func (e *elements) expandText(text string, index int) string {
	expanded, _, _ := filecopy.Expand(batch.FileCopy{From: text}, e.variables(index))
	return expanded.From
}

// rewrite returns what takes the place of an input's "from". An array's path stays one template
// where it can. That fails when the variables' values bring their own "..", root or bucket, and then
// each item gets its whole path in the variable named spare.
func (in *Inputs) rewrite(input batch.FileCopy, e *elements, spare string) (string, error) {
	from := input.From
	if isRemote(from) {
		return from, nil
	}
	if e == nil || !strings.Contains(from, "${") {
		local, err := in.Add(from, input.Optional)
		return local.Remote, err
	}
	if len(e.items) == 0 {
		remote, isSettled, err := in.rewriteForAll(input, e)
		if isSettled || err != nil {
			return remote, err
		}
	}
	// remotes has "" for an element that skips the input.
	var remotes []string
	template := in.remoteFor(from)
	templateFits := true
	var anyLocal, anyRemote bool
	for i := range e.count {
		remotes = append(remotes, "")
		text, skipped, err := e.expand(input, i)
		if skipped {
			continue
		}
		if err != nil {
			return "", fmt.Errorf("for element %d: %w", i, err)
		}
		if isRemote(text) {
			remotes[i] = text
			anyRemote = true
		} else {
			local, err := in.Add(text, input.Optional)
			if err != nil {
				return "", fmt.Errorf("for element %d: %w", i, err)
			}
			remotes[i] = local.Remote
			anyLocal = true
		}
		templateFits = templateFits && e.expandText(template, i) == remotes[i]
	}
	switch {
	case anyRemote && !anyLocal:
		return from, nil
	case templateFits:
		return template, nil
	}
	return e.moveToVariable(from, remotes, spare)
}

// rewriteForAll is rewrite for an array by count, if its first element settles the matter. That is so unless each
// element has a local file of its own.
func (in *Inputs) rewriteForAll(input batch.FileCopy, e *elements) (from string, isSettled bool, _ error) {
	text, skipped, err := e.expand(input, 0)
	switch {
	case err != nil:
		return "", false, fmt.Errorf("for element 0: %w", err)
	case skipped:
		return in.remoteFor(input.From), true, nil
	case isRemote(text):
		return input.From, true, nil
	case strings.Contains(input.From, "${"+batch.ArrayIndexVar+"}") || strings.Contains(text, "${"):
		return "", false, nil // In the second case the server would take the file's name for a variable.
	}
	local, err := in.Add(text, input.Optional)
	if template := in.remoteFor(input.From); e.expandText(template, 0) == local.Remote {
		return template, true, err
	}
	return local.Remote, true, err
}

// moveToVariable gives each item its remote path in a variable, and returns the template that uses
// it. Wildcards in a variable's value are taken literally, so everything from the first wildcard on
// stays in the template.
func (e *elements) moveToVariable(from string, remotes []string, name string) (string, error) {
	tail := from[len(beforeWildcard(from)):]
	for i, remote := range remotes {
		ownTail := glob.Plain(e.expandText(tail, i))
		head, fits := strings.CutSuffix(glob.Plain(remote), ownTail)
		if !fits && remote != "" {
			return "", fmt.Errorf(`for element %d: %s cannot have ".", ".." or "//" after its wildcard`, i, batch.Quote(ownTail))
		}
		if i == len(e.items) {
			e.items = append(e.items, map[string]string{})
		}
		e.items[i][name] = head
		e.changed = true
	}
	return "${" + name + "}" + tail, nil
}
