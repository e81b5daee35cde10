package validate

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"example.com/sheaf/batch"
)

// Faults collects everything that is wrong with a request, so that one reply can report it all.
// The zero value is empty and ready to use.
type Faults struct {
	list      []batch.Fault // the first batch.MaxFaults
	total     int           // all of them, listed or not
	forbidden int           // those that Forbidf added
	overLimit bool
	// unsatisfiable has the listed faults that Unsatisfiablef recorded.
	unsatisfiable []batch.Fault
}

// Addf records a fault, unless one is already listed at or above the pointer: a field of the wrong
// type is not also reported as missing.
func (f *Faults) Addf(pointer, format string, args ...any) {
	if !f.Full() && f.Covers(pointer) {
		return
	}
	f.total++
	if !f.Full() {
		f.list = append(f.list, batch.Fault{Pointer: pointer, Detail: fmt.Sprintf(format, args...)})
	}
}

// Forbidf records something that is well formed but not allowed to the caller.
func (f *Faults) Forbidf(pointer, format string, args ...any) {
	before := f.total
	f.Addf(pointer, format, args...)
	f.forbidden += f.total - before
}

// Unsatisfiablef records a request for resources that is well formed, but that no pool can meet.
func (f *Faults) Unsatisfiablef(pointer, format string, args ...any) {
	before := len(f.list)
	f.Addf(pointer, format, args...)
	f.unsatisfiable = append(f.unsatisfiable, f.list[before:]...)
}

// IsUnsatisfiable reports whether a fault was recorded here by Unsatisfiablef.
func (f *Faults) IsUnsatisfiable(fault batch.Fault) bool {
	return slices.Contains(f.unsatisfiable, fault)
}

// OverLimitf records that a job takes the request past a limit.
func (f *Faults) OverLimitf(pointer, format string, args ...any) {
	f.Addf(pointer, "takes the request past the limit of "+format, args...)
	f.overLimit = true
}

// Covers reports whether a fault is listed at the pointer or at a value that contains it.
func (f *Faults) Covers(pointer string) bool {
	return slices.ContainsFunc(f.list, func(fault batch.Fault) bool {
		rest, ok := strings.CutPrefix(pointer, fault.Pointer)
		return ok && (rest == "" || rest[0] == '/')
	})
}

// Merge adds the faults of a part of the body, whose pointers are relative to prefix.
func (f *Faults) Merge(prefix string, part *Faults) {
	for _, fault := range part.list[:min(len(part.list), batch.MaxFaults-len(f.list))] {
		f.list = append(f.list, batch.Fault{Pointer: prefix + fault.Pointer, Detail: fault.Detail})
	}
	f.total += part.total
	f.forbidden += part.forbidden
	f.overLimit = f.overLimit || part.overLimit
}

// Absorb adds the faults that err lists, if it lists any.
func (f *Faults) Absorb(err error) {
	if e, ok := errors.AsType[*batch.Error](err); ok {
		for _, fault := range e.Faults {
			f.Addf(fault.Pointer, "%s", fault.Detail)
		}
	}
}

// Len is the number of faults, listed or not.
func (f *Faults) Len() int { return f.total }

// Full reports whether further faults will only be counted.
func (f *Faults) Full() bool { return len(f.list) >= batch.MaxFaults }

// Err returns nil if there is no fault. The code is CodeForbidden if permission is all that is
// lacking, and CodeInvalid otherwise.
func (f *Faults) Err() error {
	if f.total == 0 {
		return nil
	}
	first := f.list[0]
	e := &batch.Error{
		Code:        batch.CodeInvalid,
		Detail:      first.Detail,
		Faults:      f.list,
		TotalFaults: f.total,
		OverLimit:   f.overLimit,
	}
	if first.Pointer != "" {
		e.Detail = first.Pointer + ": " + first.Detail
	}
	if f.total > 1 {
		e.Detail += fmt.Sprintf(" (and %d more)", f.total-1)
	}
	if f.forbidden == f.total {
		e.Code = batch.CodeForbidden
	}
	return e
}

// Invalidf returns the error for a body with a single fault.
func Invalidf(pointer, format string, args ...any) error {
	var f Faults
	f.Addf(pointer, format, args...)
	return f.Err()
}

var pointerEscapes = strings.NewReplacer("~", "~0", "/", "~1")

// PointerTo extends a JSON Pointer by one member name.
func PointerTo(parent, member string) string {
	return parent + "/" + pointerEscapes.Replace(member)
}
