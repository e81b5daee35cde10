package sizing_test

import (
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/sizing"
	"example.com/sheaf/batch/rules/validate"
)

// The cores are those that Hail Batch granted in 2020, but for its two rounding errors.
func TestCoresCoverMemory(t *testing.T) {
	for _, c := range []struct {
		cpu, memory  batch.Quantity
		pool         string
		bytes, cores int64
	}{
		{"1", "3.75G", "standard", 3750000000, 1000},
		{"0.1", "375M", "standard", 375000000, 100},
		{"100m", "3.75G", "standard", 3750000000, 1000},
		{"1", "3.75Gi", "standard", 4026531840, 1074},
		{"0.25", "1Gi", "standard", 1073741824, 287},
		{"1", "3.75G", "highcpu", 3750000000, 4167},
		{".5", "500Mi", "highcpu", 524288000, 583},
		{"1", "10G", "highmem", 10000000000, 1539},
		{"3", "1G", "standard", 1000000000, 3000},
		{"1001m", "1M", "standard", 1000000, 1001},
		{"0.0001", "1G", "standard", 1000000000, 267},
		{"16", "60G", "standard", 60000000000, 16000},
	} {
		var faults validate.Faults
		spec := batch.Spec{Resources: batch.Resources{CPU: c.cpu, Memory: c.memory, Pool: c.pool}}
		got, _ := sizing.DefaultPools().Size(&spec, "p", &faults)
		if want := (batch.Shape{Pool: c.pool, CoresMcpu: c.cores, MemoryBytes: c.bytes, Preemptible: true}); got != want {
			t.Errorf("%+v: got %+v, %v; want %+v", spec.Resources, got, faults.Err(), want)
		}
	}
}

var mixedPools = sizing.Pools{
	{Name: "gpu", Cores: 8, MemoryPerCore: 8e9, StorageBytes: 1e12, GPU: 2, Preemptible: true},
	{Name: "spot", Cores: 4, MemoryPerCore: 2e9, StorageBytes: 1e11, Preemptible: true},
	{Name: "steady", Cores: 8, MemoryPerCore: 1e9, StorageBytes: 1e10, MemoryClass: "lowmem"},
	{Name: "private", Cores: 64, MemoryPerCore: 4e9, StorageBytes: 1e12, Projects: []string{"lab"}},
}

func TestPoolChoice(t *testing.T) {
	type r = batch.Resources
	for _, c := range []struct {
		name      string
		pools     sizing.Pools
		project   string
		resources r
		want      batch.Shape
	}{
		{"defaults", sizing.DefaultPools(), "p", r{}, batch.Shape{Pool: "standard", CoresMcpu: 1000, MemoryBytes: 3.75e9, Preemptible: true}},
		{"the cores' share", sizing.DefaultPools(), "p", r{CPU: "1m"}, batch.Shape{Pool: "standard", CoresMcpu: 1, MemoryBytes: 3.75e6, Preemptible: true}},
		{"lowmem", sizing.DefaultPools(), "p", r{CPU: "2", Memory: "lowmem"}, batch.Shape{Pool: "highcpu", CoresMcpu: 2000, MemoryBytes: 1.8e9, Preemptible: true}},
		{"a word in any case", sizing.DefaultPools(), "p", r{Memory: "HighMem"}, batch.Shape{Pool: "highmem", CoresMcpu: 1000, MemoryBytes: 6.5e9, Preemptible: true}},
		{"the first that fits", sizing.DefaultPools(), "p", r{Memory: "65G", Storage: "1Ti"}, batch.Shape{Pool: "highmem", CoresMcpu: 10000, MemoryBytes: 65e9, StorageBytes: 1 << 40, Preemptible: true}},
		{"no GPU, no GPU pool", mixedPools, "p", r{}, batch.Shape{Pool: "spot", CoresMcpu: 1000, MemoryBytes: 2e9, Preemptible: true}},
		{"a GPU", mixedPools, "p", r{GPU: 2}, batch.Shape{Pool: "gpu", CoresMcpu: 1000, MemoryBytes: 8e9, GPU: 2, Preemptible: true}},
		{"a GPU pool by name", mixedPools, "p", r{Pool: "gpu"}, batch.Shape{Pool: "gpu", CoresMcpu: 1000, MemoryBytes: 8e9, Preemptible: true}},
		{"not preemptible", mixedPools, "p", r{Preemptible: new(false)}, batch.Shape{Pool: "steady", CoresMcpu: 1000, MemoryBytes: 1e9}},
		{"a project's own pool", mixedPools, "lab", r{CPU: "9"}, batch.Shape{Pool: "private", CoresMcpu: 9000, MemoryBytes: 36e9, Preemptible: true}},
	} {
		var faults validate.Faults
		if got, ok := c.pools.Size(&batch.Spec{Resources: c.resources}, c.project, &faults); !ok || got != c.want || faults.Len() > 0 {
			t.Errorf("%s: got %+v, %v; want %+v", c.name, got, faults.Err(), c.want)
		}
	}
}

func TestPVCSizeIsStorage(t *testing.T) {
	var faults validate.Faults
	if got, _ := sizing.DefaultPools().Size(&batch.Spec{PVCSize: "10Gi"}, "p", &faults); got.StorageBytes != 10<<30 {
		t.Errorf("got %+v, %v", got, faults.Err())
	}
	sizing.DefaultPools().Size(&batch.Spec{PVCSize: "2Ti"}, "p", &faults)
	wantFaults(t, &faults, "/pvc_size: 1Ti")
}

func TestSizingRefusals(t *testing.T) {
	type r = batch.Resources
	defaults := sizing.DefaultPools()
	for _, c := range []struct {
		name      string
		pools     sizing.Pools
		resources r
		want      []string
	}{
		{"a millicore too many", defaults, r{CPU: "16001m"}, []string{"/resources/cpu: asks for 16.001 cores, but the maximum in any pool that this job can use is 16 cores"}},
		{"memory in a named pool", defaults, r{Memory: "60.1G", Pool: "standard"}, []string{"/resources/memory: asks for 60.1G, but the maximum in the pool standard is 60G"}},
		{"all too large", defaults, r{CPU: "9e15", Memory: "8000Pi", Storage: "10000000Gi", GPU: 1},
			[]string{"/resources/cpu: is 16 cores", "/resources/memory: is 104G", "/resources/storage: is 1Ti", "/resources/gpu: is 0 GPUs"}},
		{"all unreadable", defaults, r{CPU: "0", Memory: "0", Storage: "20", Pool: "Standard"},
			[]string{"/resources/cpu: more than 0", "/resources/memory: more than 0", "/resources/storage: no unit", "/resources/pool: standard, highmem, highcpu"}},
		{"a word against a pool", defaults, r{Memory: "lowmem", Pool: "highmem"}, []string{`/resources/memory: no pool named "highmem" has lowmem`}},
		{"another project's pool is not the maximum", mixedPools, r{CPU: "9"}, []string{"/resources/cpu: is 8 cores"}},
		{"only the combination is too large", mixedPools, r{CPU: "8", Storage: "50G"}, []string{"/resources: spot has 4 cores, 8G of memory, 100G of storage and 0 GPUs; steady has 8 cores"}},
		{"too many GPUs", mixedPools, r{GPU: 3}, []string{"/resources/gpu: is 2 GPUs"}},
		{"only preemptible workers", mixedPools, r{Pool: "spot", Preemptible: new(false)}, []string{"/resources/preemptible: not preemptible"}},
		{"only GPU pools", mixedPools[:1], r{}, []string{"/resources: only GPU pools"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			var faults validate.Faults
			if shape, ok := c.pools.Size(&batch.Spec{Resources: c.resources}, "p", &faults); ok {
				t.Errorf("granted %+v", shape)
			}
			wantFaults(t, &faults, c.want...)
		})
	}
}

func TestAnotherProjectsPoolIsForbidden(t *testing.T) {
	var faults validate.Faults
	mixedPools.Size(&batch.Spec{Resources: batch.Resources{Pool: "private"}}, "Lab", &faults)
	wantFaults(t, &faults, `/resources/pool: open to the project "Lab"`)
	if code := batch.CodeOf(faults.Err()); code != batch.CodeForbidden {
		t.Errorf("the code is %s", code)
	}
}
