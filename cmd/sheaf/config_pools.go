package main

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"example.com/sheaf/batch"
)

type poolFile struct {
	Name          string   `yaml:"name"`
	Cores         count    `yaml:"cores"`
	MemoryPerCore size     `yaml:"memory_per_core"`
	Storage       size     `yaml:"storage"`
	GPU           gpus     `yaml:"gpu"`
	Preemptible   bool     `yaml:"preemptible"`
	MemoryClass   string   `yaml:"memory_class"`
	Image         string   `yaml:"image"`
	Projects      []string `yaml:"projects"`
	Price         price    `yaml:"price_per_core_hour"`
}

var poolNamePattern = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)

// readPools takes what a pool leaves out from the default pool of its name, or else from the first.
func readPools(files []poolFile) (pools batch.Pools, _ error) {
	if len(files) == 0 {
		return nil, errors.New("pools is empty; leave it out to get the default pools")
	}
	defaults := batch.DefaultPools()
	for i, f := range files {
		named := func(p batch.Pool) bool { return p.Name == f.Name }
		base := defaults[0]
		base.MemoryClass = ""
		if at := slices.IndexFunc(defaults, named); at >= 0 {
			base = defaults[at]
		}
		p := batch.Pool{
			Name: f.Name, Cores: cmp.Or(int64(f.Cores), base.Cores), MemoryPerCore: cmp.Or(int64(f.MemoryPerCore), base.MemoryPerCore),
			StorageBytes: cmp.Or(int64(f.Storage), base.StorageBytes), GPU: int(f.GPU), Preemptible: f.Preemptible,
			MemoryClass: cmp.Or(f.MemoryClass, base.MemoryClass), Image: cmp.Or(f.Image, base.Image), Projects: f.Projects,
			PricePerCoreHour: float64(f.Price), Scaling: base.Scaling,
		}
		switch {
		case !poolNamePattern.MatchString(p.Name):
			return nil, fmt.Errorf("pool %d needs a name of up to 63 lower-case letters, digits and '-', not %s", i+1, batch.Quote(p.Name))
		case slices.ContainsFunc(pools, named):
			return nil, fmt.Errorf("two pools are named %s", p.Name)
		case p.Cores > 4096 || p.MemoryPerCore > 1<<40 || p.MemoryPerCore < 1e6:
			return nil, fmt.Errorf("the pool %s can have at most 4096 cores, each with 1M to 1Ti of memory", p.Name)
		case p.MemoryClass != "" && !slices.Contains(batch.MemoryClasses, p.MemoryClass):
			return nil, fmt.Errorf("the pool %s: memory_class must be one of %s", p.Name, strings.Join(batch.MemoryClasses, ", "))
		case p.Projects != nil && len(p.Projects) == 0:
			return nil, fmt.Errorf("the pool %s: projects is empty; leave it out to open the pool to all", p.Name)
		}
		pools = append(pools, p)
	}
	return pools, nil
}
