package batch

import (
	"fmt"
	"regexp"
)

// Placement says which nodes of a cluster a job may run on. docs/kubernetes.md explains each field.
type Placement struct {
	// Nodes must all hold of the node.
	Nodes []NodeRule `json:"nodes,omitempty"`
	// OnePer lists topology keys, or "host". At most one of a service's instances, or of the batch's
	// jobs of this name, runs in each place.
	OnePer []string `json:"one_per,omitempty"`
	// Dedicated names a set of nodes that take no other jobs. It and Tier need a grant.
	Dedicated string `json:"dedicated,omitempty" validate:"omitempty,max=63,dns_name"`
	Tier      string `json:"tier,omitempty" validate:"omitempty,dns_name"`
	// Unreachable is how long to wait on a node that cannot be reached: a duration, 0, or Forever.
	Unreachable Duration `json:"unreachable,omitempty"`
}

// NodeRule is a condition on one of a node's labels. It has In or NotIn.
type NodeRule struct {
	Label string   `json:"label"`
	In    []string `json:"in,omitempty"`
	NotIn []string `json:"not_in,omitempty"`
}

const (
	// PerHost is the topology key of a single node.
	PerHost = "host"
	// Forever is the value of Placement.Unreachable that never gives a node up.
	Forever Duration = "forever"
)

// The syntax of Kubernetes labels.
var (
	labelKeyPattern   = regexp.MustCompile(`^([a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?$`)
	labelValuePattern = regexp.MustCompile(`^([A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?)?$`)
)

func checkPlacement(s *Spec, faults *Faults) {
	p := s.Placement
	if p == nil {
		return
	}
	for i, rule := range p.Nodes {
		at := fmt.Sprintf("/placement/nodes/%d", i)
		if (len(rule.In) > 0) == (len(rule.NotIn) > 0) {
			faults.Addf(at, "needs values in either in or not_in")
		}
		checkLabelKey(at+"/label", rule.Label, faults)
		checkLabelValues(at+"/in", rule.In, faults)
		checkLabelValues(at+"/not_in", rule.NotIn, faults)
	}
	for i, key := range p.OnePer {
		checkLabelKey(fmt.Sprintf("/placement/one_per/%d", i), key, faults)
	}
	if _, err := p.Unreachable.ParseOr(0); err != nil && p.Unreachable != Forever {
		faults.Addf("/placement/unreachable", "%v, or %q", err, Forever)
	}
}

func checkLabelKey(pointer, key string, faults *Faults) {
	if !labelKeyPattern.MatchString(key) {
		faults.Addf(pointer, "%s is not the name of a node label, such as topology.kubernetes.io/zone", Quote(key))
	}
}

func checkLabelValues(pointer string, values []string, faults *Faults) {
	for i, value := range values {
		if !labelValuePattern.MatchString(value) {
			faults.Addf(fmt.Sprintf("%s/%d", pointer, i), "%s is not a label's value: up to 63 letters, digits, '.', '_' and '-'", Quote(value))
		}
	}
}
