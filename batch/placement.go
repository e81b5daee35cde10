package batch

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
