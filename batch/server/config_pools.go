package server

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/sizing"
	"example.com/sheaf/batch/rules/units"
	"example.com/sheaf/batch/rules/validate"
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

	MinWorkers   workerCount          `yaml:"min_workers"`
	MaxWorkers   *workerCount         `yaml:"max_workers"`
	TargetTime   duration             `yaml:"target_time"`
	Inertia      *plainNumber         `yaml:"inertia"`
	Compensation plainNumber          `yaml:"compensation"`
	Overhead     *bool                `yaml:"overhead"`
	Shares       map[string]shareFile `yaml:"shares"`
}

type shareFile struct {
	Reservation millicores   `yaml:"reservation"`
	Limit       *millicores  `yaml:"limit"`
	Share       *plainNumber `yaml:"share"`
	Static      bool         `yaml:"static"`
}

// workerCount, millicores and plainNumber may be 0.
type (
	workerCount int64
	millicores  int64
	plainNumber float64
)

func (w *workerCount) UnmarshalYAML(node *yaml.Node) error {
	return readWhole(node, 0, 1_000_000, (*int64)(w))
}

func (m *millicores) UnmarshalYAML(node *yaml.Node) error {
	if n, err := strconv.ParseFloat(strings.TrimSuffix(node.Value, "m"), 64); err == nil && n == 0 {
		return nil
	}
	n, err := batch.Quantity(node.Value).Millicores()
	*m = millicores(n)
	return atLine(node, err)
}

func (p *plainNumber) UnmarshalYAML(node *yaml.Node) error {
	n, err := strconv.ParseFloat(node.Value, 64)
	if err != nil || !(n >= 0 && n <= 1e9) {
		return atLine(node, fmt.Errorf("%s is not a plain number from 0 to 1000000000, such as 0.5", batch.Quote(node.Value)))
	}
	*p = plainNumber(n)
	return nil
}

var poolNamePattern = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)

// readPools takes what a pool leaves out from the default pool of its name, or else from the first.
func readPools(files []poolFile) (pools sizing.Pools, _ error) {
	if len(files) == 0 {
		return nil, errors.New("pools is empty; leave it out to get the default pools")
	}
	defaults := sizing.DefaultPools()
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
			PricePerCoreHour: float64(f.Price), Scaling: f.scaling(base.Scaling),
		}
		switch {
		case !poolNamePattern.MatchString(p.Name):
			return nil, fmt.Errorf("pool %d needs a name of up to 63 lower-case letters, digits and '-', not %s", i+1, batch.Quote(p.Name))
		case slices.ContainsFunc(pools, named):
			return nil, fmt.Errorf("two pools are named %s", p.Name)
		case p.Cores > 4096 || p.MemoryPerCore > 1<<40 || p.MemoryPerCore < 1e6:
			return nil, fmt.Errorf("the pool %s can have at most 4096 cores, each with 1M to 1Ti of memory", p.Name)
		case p.MemoryClass != "" && !slices.Contains(sizing.MemoryClasses, p.MemoryClass):
			return nil, fmt.Errorf("the pool %s: memory_class must be one of %s", p.Name, strings.Join(sizing.MemoryClasses, ", "))
		case p.Projects != nil && len(p.Projects) == 0:
			return nil, fmt.Errorf("the pool %s: projects is empty; leave it out to open the pool to all", p.Name)
		}
		err := checkScaling(p)
		if err == nil {
			p.Shares, err = readShares(f.Shares, p)
		}
		if err != nil {
			return nil, fmt.Errorf("the pool %s: %w", p.Name, err)
		}
		pools = append(pools, p)
	}
	return pools, checkCompensation(pools)
}

func (f poolFile) scaling(s batch.Scaling) batch.Scaling {
	s.MinWorkers, s.TargetTime, s.Compensation = int64(f.MinWorkers), cmp.Or(time.Duration(f.TargetTime), s.TargetTime), float64(f.Compensation)
	s.MaxWorkers = int64(*cmp.Or(f.MaxWorkers, (*workerCount)(&s.MaxWorkers)))
	s.Inertia = float64(*cmp.Or(f.Inertia, (*plainNumber)(&s.Inertia)))
	s.Overhead = *cmp.Or(f.Overhead, &s.Overhead)
	return s
}

func checkScaling(p batch.Pool) error {
	switch s := p.Scaling; {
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

// checkCompensation refuses a setting that would do nothing, in silence.
func checkCompensation(pools sizing.Pools) error {
	for _, p := range pools {
		twin := func(o batch.Pool) bool {
			return o.Preemptible && o.Cores == p.Cores && o.MemoryPerCore == p.MemoryPerCore && o.StorageBytes == p.StorageBytes && o.GPU == p.GPU
		}
		if p.Scaling.Compensation > 0 && (p.Preemptible || !slices.ContainsFunc(pools, twin)) {
			return fmt.Errorf("the pool %s: compensation is for a pool that is not preemptible, beside a preemptible one with the same cores, memory_per_core, storage and gpu", p.Name)
		}
	}
	return nil
}

func readShares(files map[string]shareFile, p batch.Pool) (map[string]batch.Share, error) {
	if len(files) == 0 {
		return nil, nil
	}
	shares, most := map[string]batch.Share{}, p.Scaling.MaxWorkers*p.Cores*1000
	tooMuch := fmt.Sprintf("more than the pool's %s cores (max_workers times cores)", units.FormatCores(most))
	var reserved int64
	for _, project := range slices.Sorted(maps.Keys(files)) {
		f := files[project]
		s := batch.Share{ReservedMcpu: int64(f.Reservation), LimitMcpu: int64(*cmp.Or(f.Limit, new(millicores))),
			Weight: float64(*cmp.Or(f.Share, new(plainNumber(1)))), Static: f.Static}
		var faults validate.Faults
		validate.Tags(&batch.NewProject{Name: project}, &faults)
		var problem string
		switch {
		case faults.Len() > 0:
			problem = "no project can have that name"
		case !sizing.IsOpenTo(p, project):
			problem = "it is not among the pool's projects"
		case f.Limit != nil && s.LimitMcpu == 0:
			problem = "limit is 0; leave it out for no limit, or keep the project out with the pool's projects"
		case f.Limit != nil && s.ReservedMcpu > s.LimitMcpu:
			problem = fmt.Sprintf("reservation (%s) is more than limit (%s)", units.FormatCores(s.ReservedMcpu), units.FormatCores(s.LimitMcpu))
		case s.Static && s.ReservedMcpu == 0:
			problem = "static needs a reservation"
		case most == 0:
			// A pool that is closed for a time keeps its shares.
		case s.LimitMcpu > most:
			problem = "limit is " + tooMuch
		case s.ReservedMcpu > most-reserved:
			problem = "with this one, the reservations come to " + tooMuch
		}
		if problem != "" {
			return nil, fmt.Errorf("the share of %s: %s", batch.Quote(project), problem)
		}
		shares[project], reserved = s, reserved+s.ReservedMcpu
	}
	return shares, nil
}
