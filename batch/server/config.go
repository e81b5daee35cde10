package server

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor/local"
	"example.com/sheaf/batch/rules/units"
	"example.com/sheaf/batch/server/internal/app"
	"example.com/sheaf/batch/server/internal/driver"
	"example.com/sheaf/batch/server/internal/housekeeping"
	"example.com/sheaf/batch/server/internal/httpx"
)

// config is the server's settings, with the defaults filled in.
type config struct {
	service                      app.Config
	driver                       driver.Config
	housekeeping                 housekeeping.Config
	local                        local.Config
	kubernetes                   kubernetesFile
	hail                         hailFile
	bodyTimeout, shutdownTimeout time.Duration
	// hasOwnPools is true if the file lists pools, which then stay as they are on any machine.
	hasOwnPools bool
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
		LogBytes        *size  `yaml:"log_bytes"`
		FileBytes       *size  `yaml:"file_bytes"`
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
	Driver struct {
		Lease           *duration `yaml:"lease"`
		Poll            *duration `yaml:"poll"`
		RetryBackoff    *duration `yaml:"retry_backoff"`
		MaxRetryBackoff *duration `yaml:"max_retry_backoff"`
		PlanInterval    *duration `yaml:"plan_interval"`
		DeadlockAfter   *duration `yaml:"deadlock_after"`
	} `yaml:"driver"`
	Executor struct {
		PassEnv          *[]string     `yaml:"pass_env"`
		Mounts           []local.Mount `yaml:"mounts"`
		Network          *bool         `yaml:"network"`
		SecretsDir       *string       `yaml:"secrets_dir"`
		AllowUnsandboxed *bool         `yaml:"allow_unsandboxed"`
		KillGrace        *duration     `yaml:"kill_grace"`
		HostImages       *[]string     `yaml:"host_images"`
		ImageCacheSize   *size         `yaml:"image_cache_size"`
	} `yaml:"executor"`
	Callbacks struct {
		Allow   []network `yaml:"allow"`
		Backoff *duration `yaml:"backoff"`
	} `yaml:"callbacks"`
	Kubernetes kubernetesFile `yaml:"kubernetes"`
	Hail       hailFile       `yaml:"hail"`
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
	c := config{service: app.DefaultConfig(), bodyTimeout: httpx.DefaultBodyTimeout, shutdownTimeout: time.Minute,
		driver:       driver.DefaultConfig(),
		housekeeping: housekeeping.DefaultConfig(),
		local:        local.Config{KillGrace: local.DefaultKillGrace, ImageCacheBytes: local.DefaultImageCacheBytes}}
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
		err = decoder.Decode(&more)
		if more != nil || err != nil && !errors.Is(err, io.EOF) {
			return c, errors.New("there is more after a --- line; the config must be one YAML document")
		}
	}
	c.hasOwnPools = file.Pools != nil
	if c.hasOwnPools {
		c.service.Pools, err = readPools(file.Pools)
		if err != nil {
			return c, err
		}
	}
	for _, allowed := range file.Callbacks.Allow {
		c.service.Callbacks.Allow = append(c.service.Callbacks.Allow, netip.Prefix(allowed))
	}
	c.housekeeping.Callbacks = c.service.Callbacks
	c.driver.PlanInterval = c.service.PlanInterval
	c.local.AllowAddresses = c.service.Callbacks.Allow
	c.local.Mounts = append(c.local.Mounts, file.Executor.Mounts...)
	c.driver.Pools, c.driver.StopTimeout = c.service.Pools, c.shutdownTimeout
	c.kubernetes, c.hail = file.Kubernetes, file.Hail
	return c, errors.Join(c.check(), c.kubernetes.check(c.service.Pools), c.hail.configure(&c.housekeeping))
}

// explainSyntax names the causes that copying and pasting brings.
func explainSyntax(text []byte, err error) error {
	for i, line := range strings.Split(string(text), "\n") {
		switch setting, _, _ := strings.Cut(line, "#"); {
		case strings.HasPrefix(strings.TrimLeft(setting, " "), "\t"):
			return fmt.Errorf("%w (line %d is indented with a tab; use spaces)", err, i+1)
		case strings.HasPrefix(setting, "```"):
			return fmt.Errorf("%w (line %d is a Markdown fence; remove it)", err, i+1)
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
	f.Housekeeping.Interval, f.Housekeeping.UpdateExpiry = (*duration)(&c.housekeeping.ExpiryInterval), (*duration)(&c.housekeeping.UpdateExpiry)
	f.Housekeeping.SweepInterval, f.Housekeeping.BackupWindow = (*duration)(&c.housekeeping.SweepInterval), (*duration)(&s.BackupWindow)
	f.Limits.LogBytes, f.Limits.FileBytes = (*size)(&limits.LogBytes), (*size)(&limits.FileBytes)
	f.Driver.Lease, f.Driver.Poll = (*duration)(&c.driver.Lease), (*duration)(&c.driver.Poll)
	f.Driver.RetryBackoff, f.Driver.MaxRetryBackoff = (*duration)(&c.driver.Backoff), (*duration)(&c.driver.MaxBackoff)
	f.Driver.PlanInterval, f.Driver.DeadlockAfter = (*duration)(&s.PlanInterval), (*duration)(&c.driver.DeadlockAfter)
	f.Executor.PassEnv, f.Executor.Network, f.Executor.SecretsDir = &c.local.PassEnv, &c.local.Network, &c.local.SecretsDir
	f.Executor.AllowUnsandboxed, f.Executor.KillGrace = &c.local.AllowUnsandboxed, (*duration)(&c.local.KillGrace)
	f.Executor.HostImages, f.Executor.ImageCacheSize = &c.local.HostImages, (*size)(&c.local.ImageCacheBytes)
	f.Callbacks.Backoff = (*duration)(&c.housekeeping.CallbackBackoff)
	return f
}

// check keeps the limits within what a row, a MySQL packet and a stored entry can hold.
func (c *config) check() error {
	switch limits := c.service.Limits; {
	case limits.SpecBytes > 8<<20:
		return errors.New("limits.spec_bytes can be at most 8Mi")
	case limits.EdgesPerRequest > 10_000_000:
		return errors.New("limits.edges_per_request can be at most 10000000")
	case c.driver.Lease < time.Second:
		return errors.New("driver.lease must be at least 1s")
	case c.local.SecretsDir != "" && !filepath.IsAbs(c.local.SecretsDir):
		return fmt.Errorf("executor.secrets_dir must be an absolute path, not %s", batch.Quote(c.local.SecretsDir))
	case c.service.InFlightBytes/2 < limits.RequestBytes:
		return fmt.Errorf("limits.in_flight_bytes (%s) must be at least twice limits.request_bytes (%s)",
			units.FormatBytes(c.service.InFlightBytes), units.FormatBytes(limits.RequestBytes))
	}
	for _, name := range c.local.PassEnv {
		// These would match no variable, and jobs would go without it in silence.
		if name == "" || strings.ContainsAny(name, "=$*,; \t\u00a0") {
			return fmt.Errorf("executor.pass_env: %s is not a variable's name; list whole names, such as [HOME, LANG]", batch.Quote(name))
		}
	}
	for _, image := range c.local.HostImages {
		// These would match no image, and its jobs would be pulled or refused with no word of why.
		if image == "" || strings.ContainsAny(image, ",; \t\u00a0") {
			return fmt.Errorf(`executor.host_images: %s is not one image; write a list such as ["ubuntu:24.04", "python:*"]`,
				batch.Quote(image))
		}
	}
	return nil
}
