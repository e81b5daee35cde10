package capacity

import (
	"math"
	"testing"

	"pgregory.net/rapid"

	"example.com/sheaf/batch"
)

type (
	shares  = map[string]batch.Share
	amounts = map[string]int64
)

func TestPelotonsPoolExample(t *testing.T) {
	for _, c := range []struct {
		name         string
		bWants       int64
		static       bool
		wantA, wantB int64
	}{
		{"both want all", 100, false, 35, 65},
		{"B wants 30", 30, false, 70, 30},
		{"B is idle", 0, false, 100, 0},
		{"B is idle and static", 0, true, 80, 20},
	} {
		both := shares{
			"A": {ReservedMcpu: 20_000, LimitMcpu: 100_000, Weight: 1},
			"B": {ReservedMcpu: 20_000, LimitMcpu: 100_000, Weight: 3, Static: c.static},
		}
		equal(t, c.name, Divide(100_000, both, amounts{"A": 100_000, "B": c.bWants * 1000}), amounts{"A": c.wantA * 1000, "B": c.wantB * 1000})
	}
}

func TestDivide(t *testing.T) {
	for _, c := range []struct {
		name         string
		shares       shares
		demand, want amounts
	}{
		{"no entry is a weight of 1", shares{"a": {Weight: 3}}, amounts{"a": 500, "b": 500}, amounts{"a": 75, "b": 25}},
		{"what a limit leaves goes to others", shares{"a": {Weight: 9, LimitMcpu: 10}}, amounts{"a": 500, "b": 500}, amounts{"a": 10, "b": 90}},
		{"headroom by weight", shares{"a": {Weight: 3}, "b": {Weight: 1}}, amounts{"b": 20}, amounts{"a": 60, "b": 40}},
		{"headroom within limits", shares{"a": {Weight: 1, LimitMcpu: 30}}, amounts{"a": 10}, amounts{"a": 30}},
		{"reservations shrink in proportion", shares{"a": {ReservedMcpu: 300}, "b": {ReservedMcpu: 100}}, amounts{"a": 300, "b": 100, "c": 5}, amounts{"a": 75, "b": 25, "c": 0}},
		{"a weight of 0 yields", shares{"a": {}}, amounts{"a": 500, "b": 500}, amounts{"a": 0, "b": 100}},
		{"a weight of 0 takes what is idle", shares{"a": {}}, amounts{"a": 500, "b": 30}, amounts{"a": 70, "b": 30}},
		{"nothing is lost to rounding", nil, amounts{"a": 99, "b": 99, "c": math.MaxInt64}, amounts{"a": 34, "b": 33, "c": 33}},
		{"no one", nil, nil, amounts{}},
	} {
		equal(t, c.name, Divide(100, c.shares, c.demand), c.want)
	}
}

func TestDivideKeepsItsPromises(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		amount := rapid.Int64Range(0, 100_000)
		total, all, demand := rapid.Int64Range(0, 300_000).Draw(t, "total"), shares{}, amounts{}
		var reserved, given int64
		for _, project := range []string{"a", "b", "c", "d"} {
			s := batch.Share{ReservedMcpu: amount.Draw(t, "reserved"), Weight: rapid.SampledFrom([]float64{0, 0.1, 1, 3, 1e9}).Draw(t, "weight"), Static: rapid.Bool().Draw(t, "static")}
			if rapid.Bool().Draw(t, "limited") {
				s.LimitMcpu = s.ReservedMcpu + 1 + amount.Draw(t, "limit")
			}
			all[project], demand[project] = s, amount.Draw(t, "demand")
			reserved += reservedNow(s, demand[project])
		}
		parts := Divide(total, all, demand)
		var unmet, spare bool
		for project, s := range all {
			part, wanted, kept := parts[project], withinLimit(s, demand[project]), reservedNow(s, demand[project])
			if part < 0 || part != withinLimit(s, part) || reserved <= total && part < kept {
				t.Fatalf("%s gets %d with %+v", project, part, s)
			}
			given, unmet, spare = given+part, unmet || part < wanted, spare || part > max(wanted, kept)
		}
		if given > total || unmet && (spare || given < total) {
			t.Fatalf("%d divided as %v for %v", total, parts, demand)
		}
	})
}
