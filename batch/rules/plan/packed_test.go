package plan_test

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"testing"
	"unicode/utf8"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/plan"
)

// These bytes are stored, and are the examples in docs/storage-format.md.
func TestPackedBytesNeverChange(t *testing.T) {
	p, _ := request{
		body:  jobs(`"name":"a","array":{"count":2}`, `"array":{"count":2},"after_each":["a"],"parent_ids":["3-5"]`),
		start: 10,
	}.accepted(t)
	var parents []byte
	for stored := range p.Specs() {
		parents = stored.Parents
	}
	for want, got := range map[string][]byte{
		"01 02 05 ac 02":          plan.PackIDs(nil, idset.Set{ids(11, 13), ids(18, 318)}, 10),
		"00 02 03 02 02 00 00 00": parents,
		"ff 61 fe 31 ff 62 fe ff": plan.PackAttributes(map[string]string{"name": "n", "b": "", "a": "1"}),
	} {
		if fmt.Sprintf("% x", got) != want {
			t.Errorf("got % x, want %s", got, want)
		}
	}
}

func TestMalformedIDsAreRefused(t *testing.T) {
	for _, packed := range []string{"\x01", "\x01\x80", "\xff\xff\xff\xff\x07\x01", "\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01\x00"} {
		if set, err := plan.UnpackIDs([]byte(packed), 0); err == nil {
			t.Errorf("% x is read as the ids %s", packed, set)
		}
	}
	for _, packed := range []string{"\x00\x00\x00", "\x05\x01\x01", "\x01\x01\x00\x00\x00"} {
		if parents, err := plan.UnpackParents([]byte(packed)); err == nil {
			t.Errorf("% x is read as the parents %+v", packed, parents)
		}
	}
}

func FuzzPackedIDs(f *testing.F) {
	for _, seed := range []string{"", "\x01\x02\x05\xac\x02", "\x00\x02\x03\x02\x02\x00\x00\x00", "\x01\x00\x00\x00", "\xff\xff\xff\xff\x07\x00"} {
		f.Add([]byte(seed), uint16(0))
	}
	f.Fuzz(func(t *testing.T, packed []byte, base uint16) {
		check := func(set idset.Set, base int64) {
			for i, r := range set {
				if r.First < base || r.Len() < 1 || r.Last > batch.MaxJobID || i > 0 && r.First <= set[i-1].Last+1 {
					t.Fatalf("%s is not a set of ids from %d", set, base)
				}
			}
			if again, err := plan.UnpackIDs(plan.PackIDs(nil, set, base), base); err != nil || !slices.Equal(again, set) {
				t.Fatalf("%s reads back as %s, %v", set, again, err)
			}
		}
		if set, err := plan.UnpackIDs(packed, int64(base)); err == nil {
			check(set, int64(base))
		}
		if p, err := plan.UnpackParents(packed); err == nil {
			for _, set := range []idset.Set{p.Local, p.Existing, p.EachLocal, p.EachExisting} {
				check(set, 0)
			}
		}
	})
}

func FuzzPackedAttributes(f *testing.F) {
	f.Add("sample", "a", "name", "n", "ample", "a")
	f.Add("ÿ", "þ\x00", "k", "", "k", "")
	f.Add("\xff\xfe", "\xfe", "", "", "", "")
	f.Fuzz(func(t *testing.T, k1, v1, k2, v2, key, value string) {
		plan.UnpackAttributes("", []byte(k1)) // damage must not cause a panic
		if slices.ContainsFunc([]string{k1, v1, k2, v2, key, value}, func(s string) bool { return !utf8.ValidString(s) }) {
			return
		}
		attributes := map[string]string{k1: v1, k2: v2}
		if attributes["name"] == "" {
			delete(attributes, "name")
		}
		packed := plan.PackAttributes(attributes)
		if got := plan.UnpackAttributes(attributes["name"], packed); !maps.Equal(got, attributes) {
			t.Fatalf("%q reads back as %q", attributes, got)
		}
		held, has := attributes[key]
		if found := bytes.Contains(packed, plan.PackAttributes(map[string]string{key: value})); key != "name" && found != (has && held == value) {
			t.Fatalf("a search of %q for %q=%q gives %t", attributes, key, value, found)
		}
	})
}
