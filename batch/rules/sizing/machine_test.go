package sizing_test

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/sizing"
	"example.com/sheaf/batch/rules/validate"
)

func sizeIn(pools sizing.Pools, r batch.Resources) (batch.Shape, bool) {
	return pools.Size(&batch.Spec{Resources: r}, "p", new(validate.Faults))
}

func TestMachinePoolsTakeWhatFitsTheMachine(t *testing.T) {
	pools := sizing.MachinePools(sizing.Machine{Mcpu: 64_000, MemoryBytes: 512e9, GPUs: 2}, 8e12)
	for r, want := range map[batch.Resources]batch.Shape{
		{CPU: "32"}:                        {Pool: "standard", CoresMcpu: 32_000, MemoryBytes: 120e9},
		{CPU: "64", Memory: "lowmem"}:      {Pool: "highcpu", CoresMcpu: 64_000, MemoryBytes: 57.6e9},
		{Memory: "400G"}:                   {Pool: "highmem", CoresMcpu: 61_539, MemoryBytes: 400e9},
		{Memory: "512G", Pool: "standard"}: {Pool: "standard", CoresMcpu: 64_000, MemoryBytes: 512e9},
		{GPU: 2, Memory: "highmem"}:        {Pool: "highmem", CoresMcpu: 1000, MemoryBytes: 6.5e9, GPU: 2},
		{Storage: "8T"}:                    {Pool: "standard", CoresMcpu: 1000, MemoryBytes: 3.75e9, StorageBytes: 8e12},
	} {
		want.Preemptible = true
		if got, _ := sizeIn(pools, r); got != want {
			t.Errorf("%+v: got %+v, want %+v", r, got, want)
		}
	}
	for _, r := range []batch.Resources{{CPU: "65537"}, {Memory: "5Pi"}, {GPU: 3}, {Storage: "9T"}} {
		if got, ok := sizeIn(pools, r); ok {
			t.Errorf("%+v: got %+v, want a refusal", r, got)
		}
	}
}

func TestMachinePoolsTakeAJobLargerThanTheMachine(t *testing.T) {
	machine := &sizing.Machine{Mcpu: 64_000, MemoryBytes: 512e9}
	pools := sizing.MachinePools(*machine, 0)
	for r, want := range map[batch.Resources][2]int64{
		{CPU: "65"}:                       {64_000, 243.75e9},
		{CPU: "65", Memory: "1G"}:         {64_000, 1e9},
		{CPU: "65536", Memory: "highmem"}: {64_000, 512e9},
		{Memory: "600G"}:                  {64_000, 512e9},
		{Memory: "4Pi", Pool: "highcpu"}:  {64_000, 512e9},
	} {
		accepted, ok := sizeIn(pools, r)
		got := machine.Limit(accepted)
		if !ok || [2]int64{got.CoresMcpu, got.MemoryBytes} != want {
			t.Errorf("%+v: got %+v, want %v", r, got, want)
		}
		if notes := sizing.ShortfallNotes(&batch.Spec{Resources: r}, accepted, got); len(notes) != 1 {
			t.Errorf("%+v: got the notes %q", r, notes)
		}
	}
}

func TestMachinePoolsSizeAJobAsTheDefaultPoolsDo(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		machine := sizing.Machine{
			Mcpu:        rapid.Int64Range(1, 256_000).Draw(t, "mcpu"),
			MemoryBytes: rapid.Int64Range(1, 1<<62).Draw(t, "memory"),
			GPUs:        rapid.IntRange(0, 2).Draw(t, "gpus"),
		}
		r := batch.Resources{
			CPU:    rapid.SampledFrom([]batch.Quantity{"", "0.1", "8", "16"}).Draw(t, "cpu"),
			Memory: rapid.SampledFrom([]batch.Quantity{"", "lowmem", "highmem", "1Gi", "60G", "61G", "104G"}).Draw(t, "size"),
		}
		want, _ := sizeIn(sizing.DefaultPools(), r)
		if got, ok := sizeIn(sizing.MachinePools(machine, 0), r); !ok || got != want {
			t.Fatalf("got %+v, want %+v", got, want)
		}
	})
}

func TestShortfallNotesNameOnlyWhatTheJobLoses(t *testing.T) {
	machine := &sizing.Machine{Mcpu: 2000, MemoryBytes: 16e9}
	for r, want := range map[batch.Resources]string{
		{CPU: "2"}:      "",
		{Memory: "15G"}: "", // It is accepted with 4 cores, which only stand for its memory.
		{CPU: "4"}:      ": cpu 2 instead of 4",
		{CPU: "8"}:      ": cpu 2 instead of 8, and memory 16G instead of 30G",
	} {
		accepted, _ := sizeIn(sizing.DefaultPools(), r)
		notes := sizing.ShortfallNotes(&batch.Spec{Resources: r}, accepted, machine.Limit(accepted))
		found := slices.ContainsFunc(notes, func(note string) bool { return strings.HasSuffix(note, want) })
		if found != (want != "") {
			t.Errorf("%+v: got %q, want %q", r, notes, want)
		}
	}
}
