package plan

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/decode"
	"example.com/sheaf/batch/rules/filecopy"
	"example.com/sheaf/batch/rules/validate"
)

// copyList is a spec's input_files or output_files.
type copyList struct {
	field  string
	copies []batch.FileCopy
	// remoteEnd is the end of each copy that is in gs:// or batch://.
	remoteEnd string
}

func copyLists(spec *batch.Spec) [2]copyList {
	return [2]copyList{
		{field: "input_files", copies: spec.InputFiles, remoteEnd: "from"},
		{field: "output_files", copies: spec.OutputFiles, remoteEnd: "to"},
	}
}

func (l copyList) pointer(index int, end string) string {
	return fmt.Sprintf("/%s/%d/%s", l.field, index, end)
}

// expandCopy is filecopy.Expand, except that by Hail's rules a value is pasted in whatever it is.
func expandCopy(c batch.FileCopy, lookup filecopy.Variables, fromHail bool) (batch.FileCopy, bool, *filecopy.Error) {
	if !fromHail {
		return filecopy.Expand(c, lookup)
	}
	from, err := filecopy.Path{Text: &c.From}.Expand(lookup)
	if err != nil {
		return c, false, &filecopy.Error{End: "from", Problem: err.Error()}
	}
	to, err := filecopy.Path{Text: &c.To}.Expand(lookup)
	if err != nil {
		return c, false, &filecopy.Error{End: "to", Problem: err.Error()}
	}
	return batch.FileCopy{From: from, To: to, Optional: c.Optional}, false, nil
}

// expand returns an element's copies. The list is never nil, since a job whose outputs are all
// skipped must not become one that names none. valueFaults gets pointers relative to the item.
func (l copyList) expand(
	lookup filecopy.Variables, fromHail bool, valueFaults *validate.Faults,
) ([]batch.FileCopy, error) {
	copies := make([]batch.FileCopy, 0, len(l.copies))
	for i, written := range l.copies {
		expanded, skipped, fault := expandCopy(written, lookup, fromHail)
		if fault != nil && fault.Variable == "" {
			return nil, fmt.Errorf("%s %s", l.pointer(i, fault.End), fault.Problem)
		}
		if fault != nil {
			valueFaults.Addf(validate.PointerTo("", fault.Variable), "%s", fault.Problem)
		}
		if !skipped {
			copies = append(copies, expanded)
		}
	}
	return copies, nil
}

// pathChecker checks those of an array's copies that use variables. It reports a fault in a value
// for each item that has it, and any other fault once.
type pathChecker struct {
	copies   []indexedCopy
	env      map[string]string
	fromHail bool
}

type indexedCopy struct {
	list  copyList
	index int
}

func newPathChecker(spec *batch.Spec, fromHail bool) *pathChecker {
	c := &pathChecker{env: asMap(spec.Env), fromHail: fromHail}
	for _, list := range copyLists(spec) {
		for i, written := range list.copies {
			if hasVariables(written.From) || hasVariables(written.To) {
				c.copies = append(c.copies, indexedCopy{list, i})
			}
		}
	}
	return c
}

func hasVariables(text string) bool { return filecopy.Path{Text: &text}.HasVariables() }

// check checks the copies of one element, and returns the bytes that it went through, which count towards the
// request's limit. A copy whose fault is not the item's is dropped, so that it is reported only once.
func (c *pathChecker) check(index int, item []batch.Var, faults *validate.Faults) (work int64) {
	if len(c.copies) == 0 {
		return 0
	}
	own := asMap(item)
	lookup := filecopy.ElementVariables(index, own, c.env)
	c.copies = slices.DeleteFunc(c.copies, func(at indexedCopy) bool {
		written := at.list.copies[at.index]
		expanded, skipped, fault := expandCopy(written, lookup, c.fromHail)
		work += expansionWork(written.From, expanded.From) + expansionWork(written.To, expanded.To)
		if fault == nil && !skipped {
			fault = at.list.checkExpanded(written, expanded)
		}
		if fault == nil {
			return false
		}
		if _, inItem := own[fault.Variable]; inItem && fault.Variable != "" {
			faults.Addf(validate.PointerTo("/array/items/"+strconv.Itoa(index), fault.Variable), "%s", fault.Problem)
			return false
		}
		faults.Addf(at.list.pointer(at.index, fault.End), "for element %d: %s", index, describePathFault(fault))
		return true
	})
	return work
}

func expansionWork(written, expanded string) int64 {
	if !hasVariables(written) {
		return 0
	}
	return int64(max(len(written), len(expanded)))
}

// checkExpanded checks the ends that have variables. validate.Spec has seen the others.
func (l copyList) checkExpanded(written, expanded batch.FileCopy) *filecopy.Error {
	ends := [...]struct{ name, written, expanded string }{
		{name: "from", written: written.From, expanded: expanded.From},
		{name: "to", written: written.To, expanded: expanded.To},
	}
	for _, end := range ends {
		if !hasVariables(end.written) {
			continue
		}
		err := filecopy.Path{Remote: end.name == l.remoteEnd}.Check(end.expanded)
		if err != nil {
			return &filecopy.Error{End: end.name, Problem: err.Error()}
		}
	}
	return nil
}

// describePathFault words a fault for a pointer to its path.
func describePathFault(fault *filecopy.Error) string {
	if fault.Variable == "" {
		return fault.Problem
	}
	return "the variable " + batch.Quote(fault.Variable) + " " + fault.Problem
}

// refuseStoredValues checks the values in the paths of one element of a stored array.
func refuseStoredValues(spec *batch.Spec, item []byte, faults *validate.Faults) {
	checker := newPathChecker(spec, spec.IsFromHail())
	if len(checker.copies) == 0 {
		return
	}
	var vars []batch.Var
	if len(item) > 0 {
		vars = decode.Item(nil, item, faults)
	}
	// No index is empty or has a slash, so any will do.
	lookup := filecopy.ElementVariables(0, asMap(vars), checker.env)
	for _, at := range checker.copies {
		_, _, fault := expandCopy(at.list.copies[at.index], lookup, checker.fromHail)
		if fault != nil {
			faults.Addf(at.list.pointer(at.index, fault.End), "%s", describePathFault(fault))
		}
	}
}

// refuseWildcardTargets is for a copy such as *.vcf to out/*.vcf, which would make a folder with a * in its name.
func refuseWildcardTargets(spec *batch.Spec, faults *validate.Faults) {
	for _, list := range copyLists(spec) {
		for i, c := range list.copies {
			if !strings.Contains(c.To, "*") || !strings.Contains(c.From, "*") {
				continue
			}
			// The paths of an element that is sent as a plain job hold its values, which may be any text.
			if spec.Array != nil || !isElement(spec) {
				faults.Addf(list.pointer(i, "to"), `cannot have a wildcard: the files that match "from" keep their names, `+
					"so give the folder that they go in")
			}
		}
	}
}
