package validate_test

import (
	"strings"
	"testing"

	"example.com/sheaf/batch"
)

func TestPlacementCheck(t *testing.T) {
	type placement = batch.Placement
	const zone = "topology.kubernetes.io/zone"
	for _, c := range []struct {
		name      string
		placement placement
		want      []string
	}{
		{"whole", placement{Nodes: []batch.NodeRule{{Label: zone, In: []string{"a", ""}}, {Label: "disk", NotIn: []string{"hdd"}}},
			OnePer: []string{batch.PerHost, zone}, Dedicated: "team-a", Tier: "preferred", Unreachable: "5m"}, nil},
		{"no wait", placement{Unreachable: "0"}, nil},
		{"an endless wait", placement{Unreachable: batch.Forever}, nil},
		{"a bad wait", placement{Unreachable: "never"}, []string{`/placement/unreachable: "forever"`}},
		{"neither list, and both", placement{Nodes: []batch.NodeRule{{Label: "a"}, {Label: "a", In: []string{"x"}, NotIn: []string{"y"}}}},
			[]string{"/placement/nodes/0: either", "/placement/nodes/1: either"}},
		{"labels", placement{Nodes: []batch.NodeRule{{Label: "a/b/c", In: []string{"ok", "a b"}}, {NotIn: []string{strings.Repeat("a", 64)}}}, OnePer: []string{"-rack"}},
			[]string{"/placement/nodes/0/label", "/placement/nodes/0/in/1", "/placement/nodes/1/label", "/placement/nodes/1/not_in/0", "/placement/one_per/0"}},
		{"names", placement{Dedicated: "role/name", Tier: "Gold"}, []string{"/placement/dedicated", "/placement/tier"}},
	} {
		t.Run(c.name, func(t *testing.T) { wantFaults(t, checked(batch.Spec{Placement: &c.placement}), c.want...) })
	}
}
