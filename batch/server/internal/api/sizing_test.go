package api_test

import (
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/sizing"
)

func asking(resources string) string {
	return `{"jobs": [{"command": "true", "resources": ` + resources + `}]}`
}

// sized submits a job and reads it back.
func (c client) sized(resources string) *reply {
	c.h.t.Helper()
	return c.get(c.create(asking(resources)) + "/jobs/1")
}

func TestQuantitiesAreExact(t *testing.T) {
	each(t, func(h *harness) {
		for resources, granted := range map[string]string{
			`{"memory": "2Gi"}`:   `{"memory_bytes": 2147483648}`,
			`{"memory": "2GiB"}`:  `{"memory_bytes": 2147483648}`,
			`{"memory": "2 gib"}`: `{"memory_bytes": 2147483648}`,
			`{"memory": "2G"}`:    `{"memory_bytes": 2000000000}`,
			`{"cpu": 0.25}`:       `{"cores_mcpu": 250}`,
			`{"cpu": "250m"}`:     `{"cores_mcpu": 250}`,
			`{"cpu": 2.01}`:       `{"cores_mcpu": 2010}`,
		} {
			h.sized(resources).has(`{"granted": %s}`, granted)
		}
	})
}

func TestSenselessQuantitiesAreRefused(t *testing.T) {
	each(t, func(h *harness) {
		for field, values := range map[string][]string{"memory": {`-1`, `"NaN"`, `"99999999Pi"`, `"512m"`, `4`}, "cpu": {`0`, `true`}} {
			for _, value := range values {
				h.post("/batches", asking(`{"`+field+`": `+value+`}`)).refused(batch.CodeInvalid).at("/jobs/0/resources/" + field)
			}
		}
		h.wantRows("batches", 0)
	})
}

func TestJobLargerThanAnyWorkerIsRefusedWithTheMaximum(t *testing.T) {
	each(t, func(h *harness) {
		h.post("/batches", asking(`{"cpu": "16001m"}`)).refused(batch.CodeInvalid, "16.001 cores", "is 16 cores").at("/jobs/0/resources/cpu")
		h.post("/batches", asking(`{"storage": "10000000Gi"}`)).refused(batch.CodeInvalid, "is 1Ti").at("/jobs/0/resources/storage")
		h.wantObjects(0)
		h.sized(`{"cpu": 16, "storage": "1Ti"}`).has(`{"granted": {"cores_mcpu": 16000, "storage_bytes": 1099511627776}}`)
	})
}

// The cores are those of Hail Batch's rule of 2020, but for its errors of rounding.
func TestSizingFollowsHailsRuleOf2020(t *testing.T) {
	each(t, func(h *harness) {
		for _, c := range []struct {
			cpu, memory, pool string
			bytes, mcpu       int64
			refusal           string
		}{
			{"1", "3.75G", "standard", 3750000000, 1000, ""},
			{"0.1", "375M", "standard", 375000000, 100, ""},
			{"100m", "3.75G", "standard", 3750000000, 1000, ""},
			{"1", "3.75Gi", "standard", 4026531840, 1074, ""},
			{"0.25", "1Gi", "standard", 1073741824, 287, ""},
			{"1", "3.75G", "highcpu", 3750000000, 4167, ""},
			{".5", "500Mi", "highcpu", 524288000, 583, ""},
			{"1", "10G", "highmem", 10000000000, 1539, ""},
			{"3", "1G", "standard", 1000000000, 3000, ""},
			{"1001m", "1M", "standard", 1000000, 1001, ""},
			{"1", "60.1G", "standard", 0, 0, "the maximum in the pool standard is 60G"},
			{"0.0001", "1G", "standard", 1000000000, 267, ""},
			{"1", "1000", "standard", 0, 0, "no unit"},
		} {
			resources := toJSON(object{"cpu": c.cpu, "memory": c.memory, "pool": c.pool})
			if c.refusal != "" {
				h.post("/batches", asking(resources)).refused(batch.CodeInvalid, c.refusal).at("/jobs/0/resources/memory")
				continue
			}
			h.sized(resources).has(`{"granted": {"pool": %q, "memory_bytes": %d, "cores_mcpu": %d}}`, c.pool, c.bytes, c.mcpu)
		}
	})
}

func TestJobsGoToTheFirstPoolThatFits(t *testing.T) {
	each(t, func(h *harness) {
		worker := batch.Pool{Cores: 8, MemoryPerCore: 1e9, StorageBytes: 1e9, Image: "cuda"}
		gpu, spot := worker, worker
		gpu.Name, gpu.GPU, gpu.Projects = "gpu", 2, []string{"lab"}
		spot.Name, spot.Preemptible = "spot", true
		h.Config.Pools = append(sizing.Pools{gpu, spot}, sizing.DefaultPools()...)
		h.restart()
		ann, bob := h.newUser("ann", "lab"), h.newUser("bob", "default")
		for resources, granted := range map[string]string{
			`{}`:                              `{"pool": "spot", "cores_mcpu": 1000, "memory_bytes": 1000000000, "image": "cuda"}`,
			`{"preemptible": false}`:          `{"pool": "standard", "preemptible": false, "image": "ubuntu:24.04"}`,
			`{"memory": "61G"}`:               `{"pool": "highmem", "cores_mcpu": 9385}`,
			`{"memory": "lowmem", "cpu": 2}`:  `{"pool": "highcpu", "memory_bytes": 1800000000}`,
			`{"memory": "highmem", "cpu": 2}`: `{"pool": "highmem", "memory_bytes": 13000000000}`,
			`{"gpu": 2}`:                      `{"pool": "gpu", "gpu": 2}`,
		} {
			ann.sized(resources).has(`{"granted": %s}`, granted)
		}
		ann.post("/batches", asking(`{"gpu": 3}`)).refused(batch.CodeInvalid, "2 GPUs")
		bob.post("/batches", asking(`{"pool": "gpu"}`)).refused(batch.CodeForbidden).at("/jobs/0/resources/pool")
		bob.post("/batches", asking(`{"pool": "nope"}`)).refused(batch.CodeInvalid, "are spot, standard").at("/jobs/0/resources/pool")

		bob.get("/pools").lists("pools", "name", `["spot", "standard", "highmem", "highcpu"]`)
		for _, c := range []client{ann, h.client} {
			c.get("/pools").has(`{"pools": [{"name": "gpu", "gpu": 2}, {"preemptible": true}, {"name": "standard", "cores": 16,
				"memory_per_core_bytes": 3750000000, "storage_bytes": 1099511627776, "memory_class": "standard"}, {}, {}]}`)
		}
	})
}
