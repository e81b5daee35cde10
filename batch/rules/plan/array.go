package plan

import (
	"fmt"
	"slices"
	"strconv"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/decode"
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
		e.checkCopiedLabels(&job.Faults)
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
			faults.Addf("", "with its template this element's spec is %d bytes, more than the limit of %d (%s)",
				size, limits.SpecBytes, units.FormatBytes(limits.SpecBytes))
		} else {
			b.addToDigest(raw)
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

// checkCopiedLabels bounds what one of the driver's transactions writes for an array by count. Each element gets a
// copy of the name and attributes as it starts, and many may start together.
func (e *entry) checkCopiedLabels(faults *validate.Faults) {
	const startedTogether, maxCopiedBytes = 2000, 256 << 20
	copies := min(int(e.count), startedTogether)
	if copies*(len(e.name)+len(e.attributes)) > maxCopiedBytes {
		faults.Addf("/array/count", "an array this long may have at most %d bytes of name and attributes",
			maxCopiedBytes/copies)
	}
}

// checkItem refuses a variable that the server sets, and keeps the name that an item gives its element.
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
