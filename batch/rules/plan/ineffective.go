package plan

import (
	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/decode"
	"example.com/sheaf/batch/rules/directive"
	"example.com/sheaf/batch/rules/validate"
)

// A job must run as it was written. These checks refuse text that looks as if it had an effect and has none.

// refuseDirective is for a script that still has a scheduler's directive. Clients disable those that they obey.
func refuseDirective(spec *batch.Spec, faults *validate.Faults) {
	d, found := directive.InHeader(spec.Command.Shell)
	if found {
		faults.Addf("/command", "%s has no effect in a job's command; %s", d, d.Advice())
	}
}

// CheckStored returns the error with which a stored job would be refused today for a directive that
// is ignored, a variable that stays unexpanded or a value that changes what a path means, or nil.
// For an array's element, spec is the template and item is its own.
func CheckStored(spec *batch.Spec, item []byte) error {
	var faults validate.Faults
	refuseDirective(spec, &faults)
	if spec.Array == nil {
		refuseInElement(spec, &faults)
	} else {
		refuseInTemplate(spec, item, &faults)
		refuseStoredValues(spec, item, &faults)
	}
	refuseJobVariables(spec, &faults)
	return faults.Err()
}

// refuseInTemplate checks an array's template against one of its items.
func refuseInTemplate(spec *batch.Spec, item []byte, faults *validate.Faults) {
	found := findUnexpanded(spec)
	found.refuse(batch.ArrayIndexVar, faults)
	if len(found) == 0 || len(item) == 0 {
		return
	}
	for _, v := range decode.Item(nil, item, faults) {
		found.refuse(v.Name, faults)
	}
}
