package sizing_test

import (
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/sizing"
	"example.com/sheaf/batch/rules/validate"
)

func limitedPools() sizing.Pools {
	pools := sizing.DefaultPools()
	pools[0].Shares = map[string]batch.Share{"lab": {LimitMcpu: 4000}}
	pools[1].Shares = map[string]batch.Share{"lab": {LimitMcpu: 6000}}
	pools[2].Scaling.MaxWorkers = 0
	return pools
}

func TestAJobGoesToAPoolWhereItCanStart(t *testing.T) {
	closedFirst := sizing.Pools{limitedPools()[2], limitedPools()[0]}
	for _, c := range []struct {
		pools   sizing.Pools
		project string
		cpu     batch.Quantity
		want    string
	}{
		{limitedPools(), "lab", "4", "standard"},
		{limitedPools(), "lab", "4001m", "highmem"},
		{limitedPools(), "other", "16", "standard"},
		{closedFirst, "lab", "1", "standard"},
	} {
		var faults validate.Faults
		if got, ok := c.pools.Size(&batch.Spec{Resources: batch.Resources{CPU: c.cpu}}, c.project, &faults); !ok || got.Pool != c.want || faults.Len() > 0 {
			t.Errorf("cpu %s of %s: got %+v, %v; want the pool %s", c.cpu, c.project, got, faults.Err(), c.want)
		}
	}
}

func TestAJobThatCouldNeverStartIsRefused(t *testing.T) {
	type r = batch.Resources
	for want, spec := range map[string]batch.Spec{
		`/resources: needs 7 cores in the pool standard, where the limit of the project "lab" is 4 cores in all; needs 7 cores in the pool highmem`: {Resources: r{CPU: "7"}},

		"/resources: needs 8 cores (for its memory) in the pool standard":        {Resources: r{Memory: "30G", Pool: "standard"}},
		"/resources: needs 1 cores for each of 5 instances in the pool standard": {Resources: r{Pool: "standard"}, Service: &batch.Service{Instances: new(5)}},
		"/resources/pool: max_workers is 0 in every pool that suits it: highcpu": {Resources: r{Pool: "highcpu"}},
		"/resources/pool: would never start":                                     {Resources: r{Memory: "lowmem"}},
	} {
		var faults validate.Faults
		if shape, ok := limitedPools().Size(&spec, "lab", &faults); ok {
			t.Errorf("%+v was granted %+v", spec.Resources, shape)
		}
		wantFaults(t, &faults, want)
	}
}

func TestAServiceMustFitThePoolsWorkers(t *testing.T) {
	pools := sizing.DefaultPools()[:1]
	pools[0].GPU, pools[0].Scaling.MaxWorkers = 2, 3
	for most, resources := range map[int]batch.Resources{48: {}, 3: {CPU: "9"}, 6: {GPU: 1}, 12: {Storage: "256Gi"}} {
		resources.Pool = "standard"
		var faults validate.Faults
		if _, ok := pools.Size(&batch.Spec{Resources: resources, Service: &batch.Service{Instances: &most}}, "lab", &faults); !ok {
			t.Errorf("%d of %+v: %v", most, resources, faults.Err())
		}
		pools.Size(&batch.Spec{Resources: resources, Service: &batch.Service{Instances: new(most + 1)}}, "lab", &faults)
		wantFaults(t, &faults, "/resources: needs 4 workers")
	}
}
