package hailapi

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/filecopy"
)

// Config is the settings of Hail's API. All may be left zero.
type Config struct {
	// Regions are those that a job may name. The first is the default.
	Regions []string
	// Worker is the name under which attempts are reported to have run.
	Worker string
	// Buckets maps a bucket's name to a folder among the files of the job's project.
	Buckets map[string]string
}

func (c Config) withDefaults() Config {
	if len(c.Regions) == 0 {
		c.Regions = []string{"local"}
	}
	c.Worker = cmp.Or(c.Worker, "sheaf")
	return c
}

var plainName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)

// Check returns the first mistake in the settings, under its key in the config file.
func (c Config) Check() error {
	for _, region := range c.Regions {
		if !plainName.MatchString(region) {
			return fmt.Errorf("hail.regions: %s is not a region's name; list names such as [us-central1, europe-west2]",
				batch.Quote(region))
		}
	}
	if c.Worker != "" && !plainName.MatchString(c.Worker) {
		return fmt.Errorf("hail.worker: %s must be letters, digits and . _ -", batch.Quote(c.Worker))
	}
	for _, bucket := range slices.Sorted(maps.Keys(c.Buckets)) {
		if strings.Contains(bucket, "/") || (filecopy.Path{Remote: true}).Check("gs://"+bucket) != nil {
			return fmt.Errorf("hail.buckets: %s is not the name of a bucket; "+
				"write it in lower case, without gs:// or a path", batch.Quote(bucket))
		}
		folder := strings.TrimSuffix(c.Buckets[bucket], "/")
		if folder == "." || filecopy.CheckFilePath(folder) != nil {
			return fmt.Errorf("hail.buckets.%s: %s must be a relative folder among a project's files, "+
				"such as buckets/%[1]s", bucket, batch.Quote(c.Buckets[bucket]))
		}
	}
	return nil
}

// locate returns the path among a project's files of a URL in a mapped bucket. What follows the
// bucket's name is kept as it is, and the caller must see that it stays in the folder.
func (c Config) locate(url string) (path string, mapped bool) {
	rest, isGCS := strings.CutPrefix(url, "gs://")
	bucket, _, _ := strings.Cut(rest, "/")
	folder, mapped := c.Buckets[bucket]
	return strings.TrimSuffix(folder, "/") + rest[len(bucket):], isGCS && mapped
}

// regionFor is where a job that allows these regions is said to run.
func (c Config) regionFor(allowed []string) string {
	if len(allowed) == 0 || slices.Contains(allowed, c.Regions[0]) {
		return c.Regions[0]
	}
	return allowed[0]
}
