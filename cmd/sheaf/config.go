package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/api"
	"example.com/sheaf/batch/service"
)

// config is the server's settings, with the defaults filled in.
type config struct {
	service                      service.Config
	bodyTimeout, shutdownTimeout time.Duration
}

// configFile is the YAML, which docs/operating.md explains. Its fields point at the settings, so
// what the file leaves out keeps its default.
type configFile struct {
	Pools  []poolFile `yaml:"pools"`
	Limits struct {
		RequestBytes    *size  `yaml:"request_bytes"`
		SpecBytes       *size  `yaml:"spec_bytes"`
		AttributeBytes  *size  `yaml:"attribute_bytes"`
		InFlightBytes   *size  `yaml:"in_flight_bytes"`
		JobsPerRequest  *count `yaml:"jobs_per_request"`
		EdgesPerRequest *count `yaml:"edges_per_request"`
		IDsPerBatch     *count `yaml:"ids_per_batch"`
	} `yaml:"limits"`
	Timeouts struct {
		Body      *duration `yaml:"body"`
		Admission *duration `yaml:"admission"`
		Shutdown  *duration `yaml:"shutdown"`
	} `yaml:"timeouts"`
	Housekeeping struct {
		Interval      *duration `yaml:"interval"`
		UpdateExpiry  *duration `yaml:"update_expiry"`
		SweepInterval *duration `yaml:"sweep_interval"`
		BackupWindow  *duration `yaml:"backup_window"`
	} `yaml:"housekeeping"`
}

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
}

// size, count and duration are positive, and are written as they are in a job.
type (
	size     int64
	count    int64
	duration time.Duration
)

// gpus is a count that may be 0. As a plain integer, yaml.v3 would read 0.5 as 0.
type gpus int64

func (s *size) UnmarshalYAML(node *yaml.Node) error {
	n, err := batch.Quantity(node.Value).Bytes()
	if *s = size(n); err == nil && n == 0 {
		err = errors.New("a size must be more than 0")
	}
	return atLine(node, err)
}

func (c *count) UnmarshalYAML(node *yaml.Node) error {
	return readWhole(node, 1, batch.MaxJobID-1, (*int64)(c))
}

func (g *gpus) UnmarshalYAML(node *yaml.Node) error { return readWhole(node, 0, 1024, (*int64)(g)) }

// readWhole reads the text itself, so that quotes make no difference and 010 is not octal.
func readWhole(node *yaml.Node, least, most int64, into *int64) error {
	n, err := strconv.ParseFloat(strings.ReplaceAll(node.Value, "_", ""), 64)
	if err != nil || n < float64(least) || n > float64(most) || n != math.Trunc(n) {
		return atLine(node, fmt.Errorf("%s is not a whole number from %d to %d", batch.Quote(node.Value), least, most))
	}
	*into = int64(n)
	return nil
}

func (d *duration) UnmarshalYAML(node *yaml.Node) error {
	length, err := batch.Duration(node.Value).Parse()
	*d = duration(length)
	return atLine(node, err)
}

func atLine(node *yaml.Node, err error) error {
	if err == nil {
		return nil
	}
	return &yaml.TypeError{Errors: []string{fmt.Sprintf("line %d: %v", node.Line, err)}}
}

func loadConfig(path string) (config, error) {
	if path == "" {
		return parseConfig(nil)
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return config{}, fmt.Errorf("--config: %w", err)
	}
	c, err := parseConfig(text)
	if err != nil {
		err = fmt.Errorf("%s: %w", path, err)
	}
	return c, err
}

// yaml.v3 names Go types in its errors, which mean nothing to whoever wrote the file.
var (
	unknownKey = regexp.MustCompile(`field (.*) not found in type .*`)
	wrongKind  = regexp.MustCompile(`cannot unmarshal !!(\w+)(.*?) into .*`)
)

func parseConfig(text []byte) (config, error) {
	c := config{service: service.DefaultConfig(), bodyTimeout: api.DefaultBodyTimeout, shutdownTimeout: time.Minute}
	file := c.file()
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	err := decoder.Decode(&file)
	if typeErr, ok := errors.AsType[*yaml.TypeError](err); ok {
		text := unknownKey.ReplaceAllString(strings.Join(typeErr.Errors, "\n"), `unknown key "$1"`)
		return c, errors.New(wrongKind.ReplaceAllString(text, "the value$2 is of the wrong kind ($1)"))
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return c, explainSyntax(text, err)
	}
	for err == nil {
		var more any
		if err = decoder.Decode(&more); more != nil || err != nil && !errors.Is(err, io.EOF) {
			return c, errors.New("there is more after a --- line; the config must be one YAML document")
		}
	}
	if file.Pools != nil {
		if c.service.Pools, err = readPools(file.Pools); err != nil {
			return c, err
		}
	}
	return c, c.check()
}

// explainSyntax names the causes that cannot be seen in an editor.
func explainSyntax(text []byte, err error) error {
	for i, line := range strings.Split(string(text), "\n") {
		switch setting, _, _ := strings.Cut(line, "#"); {
		case strings.HasPrefix(strings.TrimLeft(setting, " "), "\t"):
			return fmt.Errorf("%w (line %d is indented with a tab; use spaces)", err, i+1)
		case strings.Contains(setting, "\u00a0"):
			return fmt.Errorf("%w (line %d has a no-break space; use a plain one)", err, i+1)
		}
	}
	return err
}

func (c *config) file() (f configFile) {
	s, limits := &c.service, &c.service.Limits
	f.Limits.RequestBytes, f.Limits.SpecBytes = (*size)(&limits.RequestBytes), (*size)(&limits.SpecBytes)
	f.Limits.AttributeBytes, f.Limits.InFlightBytes = (*size)(&limits.AttributeBytes), (*size)(&s.InFlightBytes)
	f.Limits.JobsPerRequest, f.Limits.EdgesPerRequest = (*count)(&limits.JobsPerRequest), (*count)(&limits.EdgesPerRequest)
	f.Limits.IDsPerBatch = (*count)(&limits.IDsPerBatch)
	f.Timeouts.Body, f.Timeouts.Admission, f.Timeouts.Shutdown = (*duration)(&c.bodyTimeout), (*duration)(&s.AdmissionWait), (*duration)(&c.shutdownTimeout)
	f.Housekeeping.Interval, f.Housekeeping.UpdateExpiry = (*duration)(&s.HousekeepingInterval), (*duration)(&s.UpdateExpiry)
	f.Housekeeping.SweepInterval, f.Housekeeping.BackupWindow = (*duration)(&s.SweepInterval), (*duration)(&s.BackupWindow)
	return f
}

// check keeps the limits within what a row, a MySQL packet and a stored entry can hold.
func (c *config) check() error {
	switch limits := c.service.Limits; {
	case limits.SpecBytes > 8<<20:
		return errors.New("limits.spec_bytes can be at most 8Mi")
	case limits.EdgesPerRequest > 10_000_000:
		return errors.New("limits.edges_per_request can be at most 10000000")
	case c.service.InFlightBytes/2 < limits.RequestBytes:
		return fmt.Errorf("limits.in_flight_bytes (%s) must be at least twice limits.request_bytes (%s)",
			batch.FormatBytes(c.service.InFlightBytes), batch.FormatBytes(limits.RequestBytes))
	}
	return nil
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
