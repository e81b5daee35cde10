package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/jobfile"
	"example.com/sheaf/batch/rules/decode"
)

// storedJob is a job that was read from the server.
type storedJob struct {
	batch.Job
	spec *batch.Spec
	// element is nil for a job that is no element of an array.
	//
	// An array that was too large for a request was sent as plain jobs, so the server does not know that it is
	// one. The element is then made from the job's index variable, with a Count of 0 and a nil Item.
	element *batch.ArrayElement
}

func newStoredJob(job batch.Job) (*storedJob, error) {
	spec, err := decode.Spec(job.Spec)
	if err != nil {
		return nil, err
	}
	element := job.Array
	if element == nil {
		index, ok := indexInEnv(spec.Env)
		if ok {
			element = &batch.ArrayElement{FirstJobID: job.JobID - index, Index: index}
		}
	}
	return &storedJob{Job: job, spec: spec, element: element}, nil
}

func indexInEnv(env batch.Env) (int64, bool) {
	for _, v := range env {
		if v.Name == batch.ArrayIndexVar {
			index, err := strconv.ParseInt(v.Value, 10, 64)
			return index, err == nil && index >= 0
		}
	}
	return 0, false
}

func hasVariable(env batch.Env, name string) bool {
	return slices.ContainsFunc(env, func(v batch.Var) bool { return v.Name == name })
}

// currentItem returns an element's own variables. The item as it was submitted says which those are, but the
// values come from the present spec, since an earlier replacement may have changed them.
func (t *template) currentItem(ctx context.Context, job *storedJob) (map[string]string, error) {
	submitted := job.element.Item
	item := map[string]string{}
	if !hasVariable(job.spec.Env, batch.ArrayIndexVar) {
		// The element was given a whole new spec through the API, which kept nothing of its item.
		maps.Copy(item, submitted)
		return item, nil
	}
	// An earlier replacement may also have changed the spelling of a variable, which then has to be guessed.
	mustGuess := submitted == nil
	for name := range submitted {
		mustGuess = mustGuess || !hasVariable(job.spec.Env, name)
	}
	for _, v := range job.spec.Env {
		if v.Name == batch.ArrayIndexVar {
			continue
		}
		_, isOwn := submitted[v.Name]
		if !isOwn && mustGuess {
			var err error
			isOwn, err = t.guessIsOwn(ctx, job, v)
			if err != nil {
				return nil, err
			}
		}
		if isOwn {
			item[v.Name] = v.Value
		}
	}
	return item, nil
}

// guessIsOwn judges from the spec alone whether a variable came from the element's item. An item's
// variables are also attributes, except for "name" in an array that has a name of its own.
func (t *template) guessIsOwn(ctx context.Context, job *storedJob, v batch.Var) (bool, error) {
	attribute, hasAttribute := job.spec.Attributes[v.Name]
	isAttribute := hasAttribute && attribute == v.Value
	fileItem, fileHasItem := t.itemAt(job.element.Index)
	_, inFileItem := fileItem[v.Name]
	_, inFileAttributes := t.spec.Attributes[v.Name]
	inFileEnv := hasVariable(t.spec.Env, v.Name)
	switch {
	case v.Name == "name" && (inFileItem || !inFileEnv):
		return true, nil
	case !isAttribute:
		return false, nil
	case inFileItem || !inFileEnv || !inFileAttributes:
		return true, nil
	}
	// The file gives the variable in both env and attributes, just as an item would.
	isUnchanged := slices.Contains(t.spec.Env, v) && t.spec.Attributes[v.Name] == v.Value
	if fileHasItem || t.count != nil || t.changesItem() || isUnchanged {
		return false, nil
	}
	// Without the sheet, only a value that differs between the elements shows that it came from their items.
	varies, err := t.stored.attributeVaries(ctx, job, v.Name)
	if err != nil {
		return false, err
	}
	note := fmt.Sprintf("%s differs between the elements, so each keeps its own value.", v.Name)
	if !varies {
		note = fmt.Sprintf(
			"%s was %s in every element, so it is taken for no column of a sheet, and now has the file's value.",
			v.Name, batch.Quote(v.Value))
	}
	t.guesses.Store(v.Name, note)
	return varies, nil
}

// withoutInputs leaves out the variables that submit added for local inputs.
func withoutInputs(item map[string]string) map[string]string {
	item = maps.Clone(item)
	maps.DeleteFunc(item, func(name, _ string) bool { return strings.HasPrefix(name, jobfile.InputVarPrefix) })
	return item
}
