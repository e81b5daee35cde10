package validate

import (
	"fmt"
	"regexp"

	"example.com/sheaf/batch"
)

// The syntax of Kubernetes labels. A key is a name with an optional DNS prefix, and a value is a name or empty.
const labelName = `[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?`

var (
	labelKeyPattern   = regexp.MustCompile(`^(` + dnsName + `/)?` + labelName + `$`)
	labelValuePattern = regexp.MustCompile(`^(` + labelName + `)?$`)
)

func checkPlacement(spec *batch.Spec, faults *Faults) {
	placement := spec.Placement
	if placement == nil {
		return
	}
	for i, rule := range placement.Nodes {
		at := fmt.Sprintf("/placement/nodes/%d", i)
		if (len(rule.In) > 0) == (len(rule.NotIn) > 0) {
			faults.Addf(at, "needs values in either in or not_in")
		}
		checkLabelKey(at+"/label", rule.Label, faults)
		checkLabelValues(at+"/in", rule.In, faults)
		checkLabelValues(at+"/not_in", rule.NotIn, faults)
	}
	for i, key := range placement.OnePer {
		checkLabelKey(fmt.Sprintf("/placement/one_per/%d", i), key, faults)
	}
	if placement.Unreachable == batch.Forever {
		return
	}
	if _, err := placement.Unreachable.ParseOr(0); err != nil {
		faults.Addf("/placement/unreachable", "%v, or %q", err, batch.Forever)
	}
}

func checkLabelKey(pointer, key string, faults *Faults) {
	if !labelKeyPattern.MatchString(key) {
		faults.Addf(pointer, "%s is not the name of a node label, such as topology.kubernetes.io/zone", batch.Quote(key))
	}
}

func checkLabelValues(pointer string, values []string, faults *Faults) {
	for i, value := range values {
		if !labelValuePattern.MatchString(value) {
			faults.Addf(fmt.Sprintf("%s/%d", pointer, i),
				"%s is not a label's value: up to 63 letters, digits, '.', '_' and '-'", batch.Quote(value))
		}
	}
}
