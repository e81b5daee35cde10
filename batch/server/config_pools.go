package server

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/sizing"
	"example.com/sheaf/batch/rules/units"
	"example.com/sheaf/batch/rules/validate"
)

// poolFile is one entry of the config's pools, which docs/capacity.md explains.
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

	MinWorkers   workerCount          `yaml:"min_workers"`
	MaxWorkers   *workerCount         `yaml:"max_workers"`
	TargetTime   duration             `yaml:"target_time"`
	Inertia      *plainNumber         `yaml:"inertia"`
	Compensation plainNumber          `yaml:"compensation"`
	Overhead     *bool                `yaml:"overhead"`
	Shares       map[string]shareFile `yaml:"shares"`
}

// shareFile is what one project may use of a pool.
type shareFile struct {
	Reservation millicores   `yaml:"reservation"`
	Limit       *millicores  `yaml:"limit"`
	Share       *plainNumber `yaml:"share"`
	Static      bool         `yaml:"static"`
}

var poolNamePattern = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)

func readPools(files []poolFile) (sizing.Pools, error) {
	if len(files) == 0 {
		return nil, errors.New("pools is empty; leave it out to get the default pools")
	}
	var pools sizing.Pools
	for i, file := range files {
		if !poolNamePattern.MatchString(file.Name) {
			return nil, fmt.Errorf("pool %d needs a name of up to 63 lower-case letters, digits and '-', not %s",
				i+1, batch.Quote(file.Name))
		}
		if _, taken := pools.Named(file.Name); taken {
			return nil, fmt.Errorf("two pools are named %s", file.Name)
		}
		pool := file.withDefaults()
		if err := checkPool(pool); err != nil {
			return nil, err
		}
		shares, err := readShares(file.Shares, pool)
		if err != nil {
			return nil, fmt.Errorf("the pool %s: %w", pool.Name, err)
		}
		pool.Shares = shares
		pools = append(pools, pool)
	}
	return pools, checkCompensation(pools)
}

// withDefaults takes what the pool leaves out from the default pool of its name, or else from the first.
func (f poolFile) withDefaults() batch.Pool {
	defaults := sizing.DefaultPools()
	base, found := defaults.Named(f.Name)
	if !found {
		base = defaults[0]
		base.MemoryClass = ""
	}
	return batch.Pool{
		Name:             f.Name,
		Cores:            cmp.Or(int64(f.Cores), base.Cores),
		MemoryPerCore:    cmp.Or(int64(f.MemoryPerCore), base.MemoryPerCore),
		StorageBytes:     cmp.Or(int64(f.Storage), base.StorageBytes),
		GPU:              int(f.GPU),
		Preemptible:      f.Preemptible,
		MemoryClass:      cmp.Or(f.MemoryClass, base.MemoryClass),
		Image:            cmp.Or(f.Image, base.Image),
		Projects:         f.Projects,
		PricePerCoreHour: float64(f.Price),
		Scaling:          f.scaling(base.Scaling),
	}
}

// scaling returns the defaults, changed by what the pool says.
func (f poolFile) scaling(defaults batch.Scaling) batch.Scaling {
	scaling := defaults
	scaling.MinWorkers = int64(f.MinWorkers)
	scaling.TargetTime = cmp.Or(time.Duration(f.TargetTime), defaults.TargetTime)
	scaling.Compensation = float64(f.Compensation)
	if f.MaxWorkers != nil {
		scaling.MaxWorkers = int64(*f.MaxWorkers)
	}
	if f.Inertia != nil {
		scaling.Inertia = float64(*f.Inertia)
	}
	if f.Overhead != nil {
		scaling.Overhead = *f.Overhead
	}
	return scaling
}

func checkPool(pool batch.Pool) error {
	switch {
	case pool.Cores > 4096 || pool.MemoryPerCore > 1<<40 || pool.MemoryPerCore < 1e6:
		return fmt.Errorf("the pool %s can have at most 4096 cores, each with 1M to 1Ti of memory", pool.Name)
	case pool.MemoryClass != "" && !slices.Contains(sizing.MemoryClasses, pool.MemoryClass):
		classes := strings.Join(sizing.MemoryClasses, ", ")
		return fmt.Errorf("the pool %s: memory_class must be one of %s", pool.Name, classes)
	case pool.Projects != nil && len(pool.Projects) == 0:
		return fmt.Errorf("the pool %s: projects is empty; leave it out to open the pool to all", pool.Name)
	}
	if err := checkScaling(pool.Scaling); err != nil {
		return fmt.Errorf("the pool %s: %w", pool.Name, err)
	}
	return nil
}

func checkScaling(s batch.Scaling) error {
	switch {
	case s.MinWorkers > s.MaxWorkers:
		return fmt.Errorf("min_workers (%d) is more than max_workers (%d)", s.MinWorkers, s.MaxWorkers)
	case s.TargetTime > 30*24*time.Hour:
		return errors.New("target_time can be at most 30d")
	case s.Inertia > 0.9:
		return fmt.Errorf("inertia must be from 0 to 0.9, not %v", s.Inertia)
	case s.Compensation > 1:
		return fmt.Errorf("compensation must be from 0 to 1, not %v", s.Compensation)
	}
	return nil
}

// checkCompensation refuses a compensation that would silently do nothing.
func checkCompensation(pools sizing.Pools) error {
	for _, pool := range pools {
		hasPreemptibleMatch := slices.ContainsFunc(pools, func(other batch.Pool) bool {
			return other.Preemptible && other.Cores == pool.Cores && other.MemoryPerCore == pool.MemoryPerCore &&
				other.StorageBytes == pool.StorageBytes && other.GPU == pool.GPU
		})
		if pool.Scaling.Compensation > 0 && (pool.Preemptible || !hasPreemptibleMatch) {
			return fmt.Errorf("the pool %s: compensation is for a pool that is not preemptible, "+
				"beside a preemptible one with the same cores, memory_per_core, storage and gpu", pool.Name)
		}
	}
	return nil
}

func readShares(files map[string]shareFile, pool batch.Pool) (map[string]batch.Share, error) {
	if len(files) == 0 {
		return nil, nil
	}
	shares := map[string]batch.Share{}
	var reservedMcpu int64
	for _, project := range slices.Sorted(maps.Keys(files)) {
		share, err := readShare(project, files[project], pool, reservedMcpu)
		if err != nil {
			return nil, fmt.Errorf("the share of %s: %w", batch.Quote(project), err)
		}
		shares[project] = share
		reservedMcpu += share.ReservedMcpu
	}
	return shares, nil
}

// readShare reads one project's share. othersMcpu is what the projects before it have reserved.
func readShare(project string, file shareFile, pool batch.Pool, othersMcpu int64) (batch.Share, error) {
	share := batch.Share{ReservedMcpu: int64(file.Reservation), Weight: 1, Static: file.Static}
	if file.Limit != nil {
		share.LimitMcpu = int64(*file.Limit)
	}
	if file.Share != nil {
		share.Weight = float64(*file.Share)
	}

	var nameFaults validate.Faults
	validate.Tags(&batch.NewProject{Name: project}, &nameFaults)
	poolMcpu := pool.Scaling.MaxWorkers * pool.Cores * 1000
	tooMuch := fmt.Sprintf("more than the pool's %s cores (max_workers times cores)", units.FormatCores(poolMcpu))
	switch {
	case nameFaults.Len() > 0:
		return share, errors.New("no project can have that name")
	case !sizing.IsOpenTo(pool, project):
		return share, errors.New("it is not among the pool's projects")
	case file.Limit != nil && share.LimitMcpu == 0:
		return share, errors.New("limit is 0; leave it out for no limit, or keep the project out with the pool's projects")
	case file.Limit != nil && share.ReservedMcpu > share.LimitMcpu:
		return share, fmt.Errorf("reservation (%s) is more than limit (%s)",
			units.FormatCores(share.ReservedMcpu), units.FormatCores(share.LimitMcpu))
	case share.Static && share.ReservedMcpu == 0:
		return share, errors.New("static needs a reservation")
	case poolMcpu == 0:
		// A pool that is closed for a time keeps its shares.
		return share, nil
	case share.LimitMcpu > poolMcpu:
		return share, errors.New("limit is " + tooMuch)
	case share.ReservedMcpu > poolMcpu-othersMcpu:
		return share, errors.New("with this one, the reservations come to " + tooMuch)
	}
	return share, nil
}
