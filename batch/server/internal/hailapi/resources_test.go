package hailapi

import (
	"fmt"
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/sizing"
	"example.com/sheaf/batch/rules/validate"
)

func hailsPools() sizing.Pools {
	pool := func(name, class string, mibPerCore int64, price float64) batch.Pool {
		return batch.Pool{Name: name, Cores: 16, MemoryPerCore: mibPerCore << 20, StorageBytes: 64 << 40, MemoryClass: class, PricePerCoreHour: price}
	}
	return sizing.Pools{pool("standard", "standard", 3840, 0.0100), pool("highmem", "highmem", 6656, 0.0125), pool("highcpu", "lowmem", 924, 0.0075)}
}

// granted sizes a request, and then has the native rule size the result, as the service will.
func granted(pools sizing.Pools, r resourceRequest) string {
	result, _ := (&sizer{pools: pools, project: func() (string, error) { return "mine", nil }}).size(r)
	if len(result.faults) > 0 {
		return result.faults[0].Detail
	}
	shape, _ := pools.Size(&batch.Spec{Resources: result.resources}, "mine", new(validate.Faults))
	return fmt.Sprint(shape.Pool, " ", shape.CoresMcpu, " ", shape.MemoryBytes, " ", shape.StorageBytes/gib, ".")
}

func TestTheMachinesPoolsTakeAHailJobThatFitsIt(t *testing.T) {
	pools := sizing.MachinePools(sizing.Machine{Mcpu: 64_000, MemoryBytes: 512e9, GPUs: 2}, 0)
	for sent, want := range map[resourceRequest]string{
		{cpu: "1"}:       "standard 1000 3750000000 0.",
		{cpu: "32"}:      "standard 32000 120000000000 0.",
		{memory: "400G"}: "highmem 64000 416000000000 0.",
		{memory: "500G"}: "highmem 64000 500000000000 0.",
		{memory: "600G"}: "unsatisfiable",
	} {
		if got := granted(pools, sent); !strings.Contains(got, want) {
			t.Errorf("%+v: got %q, want %q", sent, got, want)
		}
	}
}

// The expected sizes are those that Hail's own functions give.
func TestTodaysRule(t *testing.T) {
	for sent, want := range map[string]string{
		"1 standard 0Gi":          "standard 1000 4026531840 0.",
		"0.25 lowmem 0":           "highcpu 250 242221056 0.",
		"250m highmem 1Gi":        "highmem 250 1744830464 10.",
		"8 highmem 10.5Gi":        "highmem 8000 55834574848 11.",
		"0.2509 standard 64Ti":    "standard 250 1006632960 65536.",
		"1 5Gi 20G":               "highmem 1000 6979321856 19.",
		"1 2.5Gi 0":               "standard 1000 4026531840 0.",
		"0.25 50Mi 0":             "highcpu 250 242221056 0.",
		"+2 8GB 0":                "standard 2000 8053063680 0.",
		"0.1 standard 0":          "power of two",
		"3 standard 0":            "power of two",
		"0 standard 0":            "power of two",
		"1. standard 0":           "must match regex",
		"1 standard 1gi":          "must match regex",
		"32 standard 0":           "unsatisfiable",
		"1 250Gi 1Gi":             "unsatisfiable",
		"0.25 500Mi 10000000Gi":   "unsatisfiable",
		"1 99999999999999999P 1P": "unsatisfiable",
	} {
		parts := strings.Fields(sent)
		if got := granted(hailsPools(), resourceRequest{cpu: parts[0], memory: parts[1], storage: parts[2]}); !strings.Contains(got, want) {
			t.Errorf("%s gave %q, want %q", sent, got, want)
		}
	}
}

func TestPoolsOfOurOwn(t *testing.T) {
	pools := sizing.Pools{
		{Name: "theirs", Cores: 8, MemoryPerCore: 1e9, Projects: []string{"other"}},
		{Name: "gpu", Cores: 8, MemoryPerCore: 1e9, GPU: 1},
		{Name: "spot", Cores: 6, MemoryPerCore: 2e9, Preemptible: true},
		{Name: "steady", Cores: 4, MemoryPerCore: 4e9},
	}
	for r, want := range map[resourceRequest]string{
		{}:                 "spot 1000 2000000000 0.",
		{dedicated: true}:  "steady 1000 4000000000 0.",
		{memory: "1G"}:     "spot 1000 2000000000 0.",
		{memory: "11G"}:    "steady 4000 16000000000 0.",
		{memory: "lowmem"}: "unsatisfiable",
		{cpu: "8"}:         "unsatisfiable",
	} {
		if got := granted(pools, r); !strings.Contains(got, want) {
			t.Errorf("%+v gave %q, want %q", r, got, want)
		}
	}
}
