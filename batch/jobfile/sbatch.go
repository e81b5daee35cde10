package jobfile

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/directive"
	"example.com/sheaf/batch/rules/units"
)

// sbatchRequest is what a script's #SBATCH directives ask for, with the meanings that sbatch(1) gives them.
type sbatchRequest struct {
	hasDirectives bool
	name          string
	array         *Indexes
	// fields has the cores, memory, GPUs and timeout.
	fields Fields
	// bytesPerCPU is 0 unless the memory is given for each core.
	bytesPerCPU int64
	storage     batch.Quantity
	// lines has the line that sets each field, by its path with dots.
	lines map[string]int
}

// sbatchOption is an option that Sheaf has an exact equivalent of. Each takes a value.
type sbatchOption struct {
	// field is the path of what it sets.
	field string
	set   func(r *sbatchRequest, value string) error
}

var sbatchOptions = map[string]sbatchOption{
	"--job-name":        {"name", (*sbatchRequest).setName},
	"--array":           {"array", (*sbatchRequest).setArray},
	"--cpus-per-task":   {"resources.cpu", (*sbatchRequest).setCPUs},
	"--mem":             {"resources.memory", (*sbatchRequest).setMemory},
	"--mem-per-cpu":     {"resources.memory", (*sbatchRequest).setMemoryPerCPU},
	"--tmp":             {"resources.storage", (*sbatchRequest).setStorage},
	"--time":            {"timeout", (*sbatchRequest).setTime},
	"--gpus":            {"resources.gpu", (*sbatchRequest).setGPUs},
	"--gpus-per-node":   {"resources.gpu", (*sbatchRequest).setGPUs},
	"--gpus-per-task":   {"resources.gpu", (*sbatchRequest).setGPUs},
	"--gres":            {"resources.gpu", (*sbatchRequest).setGenericResource},
	"--nodes":           {"", requireOne},
	"--ntasks":          {"", requireOne},
	"--ntasks-per-node": {"", requireOne},
}

var sbatchShortOptions = map[string]string{
	"-J": "--job-name", "-a": "--array", "-c": "--cpus-per-task", "-t": "--time",
	"-G": "--gpus", "-N": "--nodes", "-n": "--ntasks",
}

var (
	// directiveWord matches a word, in which quotes keep spaces, or else the comment that ends the line.
	directiveWord = regexp.MustCompile(`(?:"[^"]*"|'[^']*'|[^\s#])+|#.*`)
	quotedText    = regexp.MustCompile(`"([^"]*)"|'([^']*)'`)
)

// obey takes in the options of one directive. As in Slurm, the later of two values wins.
func (r *sbatchRequest) obey(d directive.Directive, line int, errs *LineErrors) {
	r.hasDirectives = true
	var words []string
	for _, word := range directiveWord.FindAllString(d.Options, -1) {
		if !strings.HasPrefix(word, "#") {
			words = append(words, quotedText.ReplaceAllString(word, "$1$2"))
		}
	}
	for len(words) > 0 {
		if !strings.HasPrefix(words[0], "-") {
			errs.addf(line, "%s: %s is not an option; write one such as --mem=4G, with plain hyphens", d, batch.Quote(words[0]))
			return
		}
		var name, value string
		name, value, words = cutOption(words)
		option, known := sbatchOptions[cmp.Or(sbatchShortOptions[name], name)]
		one := directive.Directive{Scheduler: directive.Slurm, Options: strings.TrimSpace(name + " " + value)}
		if !known {
			errs.addf(line, "%s cannot be obeyed; %s", one, one.Advice())
			continue
		}
		if value == "" {
			errs.addf(line, "%s needs a value", one)
			continue
		}
		if err := option.set(r, value); err != nil {
			errs.addf(line, "%s: %v", one, err)
		}
		r.lines[option.field] = line
	}
}

// cutOption takes the first option off words, in any of the forms --mem=1, --mem 1, -c1 and -c 1.
func cutOption(words []string) (name, value string, rest []string) {
	name, rest = words[0], words[1:]
	if strings.HasPrefix(name, "--") {
		name, value, _ = strings.Cut(name, "=")
	} else if len(name) > 2 {
		name, value = name[:2], name[2:]
	}
	if value == "" && len(rest) > 0 && !strings.HasPrefix(rest[0], "-") {
		value, rest = rest[0], rest[1:]
	}
	return name, value, rest
}

// applyTo needs the command line's fields, since memory for each core follows --cpu.
func (r *sbatchRequest) applyTo(spec *batch.Spec, overrides Fields) {
	r.fields.applyTo(spec)
	spec.Resources.Storage = cmp.Or(r.storage, spec.Resources.Storage)
	if r.bytesPerCPU > 0 {
		cores := wholeCores(cmp.Or(overrides.CPU, spec.Resources.CPU))
		spec.Resources.Memory = batch.Quantity(fmt.Sprintf("%dKi", r.bytesPerCPU>>10*min(cores, mostCount)))
	}
}

// wholeCores is rounded down, and at least 1. A faulty quantity is left for the server to report.
func wholeCores(cpu batch.Quantity) int64 {
	millicores, _ := cpu.Millicores()
	return max(1, millicores/1000)
}

func (r *sbatchRequest) setName(value string) error {
	r.name = value
	return nil
}

func (r *sbatchRequest) setArray(value string) (err error) {
	r.array, err = ParseIndexes(value)
	return err
}

// mostCount bounds cores and GPUs, so that no product of them overflows.
const mostCount = 1 << 20

func parseCount(value string) (int, bool) {
	n, err := strconv.Atoi(value)
	return n, err == nil && n >= 0 && n <= mostCount
}

func (r *sbatchRequest) setCPUs(value string) error {
	n, ok := parseCount(value)
	if !ok || n == 0 {
		return errors.New("write a whole number of cores")
	}
	r.fields.CPU = batch.Quantity(strconv.Itoa(n))
	return nil
}

var errTwoMemories = errors.New("give only one of --mem and --mem-per-cpu")

func (r *sbatchRequest) setMemory(value string) error {
	size, err := parseSlurmSize(value)
	if err != nil {
		return err
	}
	if r.bytesPerCPU > 0 {
		return errTwoMemories
	}
	r.fields.Memory = quantityOf(size)
	return nil
}

func (r *sbatchRequest) setMemoryPerCPU(value string) (err error) {
	if r.fields.Memory != "" {
		return errTwoMemories
	}
	r.bytesPerCPU, err = parseSlurmSize(value)
	return err
}

func (r *sbatchRequest) setStorage(value string) error {
	size, err := parseSlurmSize(value)
	r.storage = quantityOf(size)
	return err
}

func quantityOf(bytes int64) batch.Quantity {
	return batch.Quantity(units.FormatBytes(bytes))
}

var slurmSize = regexp.MustCompile(`^(\d+)(?:([KMGT])B?)?$`)

// parseSlurmSize returns bytes. Slurm's units are powers of 1,024, and its default is M.
func parseSlurmSize(value string) (int64, error) {
	const mostBytes = 1 << 50
	match := slurmSize.FindStringSubmatch(strings.ToUpper(value))
	if match == nil {
		return 0, errors.New("write a whole number and one of K, M, G and T, such as 4G")
	}
	size, err := batch.Quantity(match[1] + cmp.Or(match[2], "M") + "i").Bytes()
	switch {
	case err != nil || size > mostBytes:
		return 0, errors.New("this is more than any machine has")
	case size == 0:
		return 0, errors.New("0 asks for all that a node has; write the size that the job needs, such as 4G")
	}
	return size, nil
}

var (
	timeWithDays    = regexp.MustCompile(`^(\d{1,4})-(\d{1,5})(?::(\d{1,7}))?(?::(\d{1,9}))?$`)
	timeWithHours   = regexp.MustCompile(`^()(\d{1,5}):(\d{1,7}):(\d{1,9})$`)
	timeWithMinutes = regexp.MustCompile(`^()()(\d{1,7})(?::(\d{1,9}))?$`)
)

// setTime rounds up to a minute, as Slurm does. A time of 0 is no limit.
func (r *sbatchRequest) setTime(value string) error {
	r.fields.Timeout = ""
	if strings.EqualFold(value, "unlimited") || strings.EqualFold(value, "infinite") {
		return nil
	}
	for _, form := range []*regexp.Regexp{timeWithDays, timeWithHours, timeWithMinutes} {
		match := form.FindStringSubmatch(value)
		if match == nil {
			continue
		}
		var limit time.Duration
		for i, unit := range []time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Second} {
			n, _ := strconv.Atoi(match[i+1]) // a part that is left out is 0
			limit += time.Duration(n) * unit
		}
		if limit > 0 {
			r.fields.Timeout = batch.Duration((limit + time.Minute - 1).Truncate(time.Minute).String())
		}
		return nil
	}
	return errors.New("write minutes, HOURS:MINUTES:SECONDS or DAYS-HOURS")
}

func (r *sbatchRequest) setGPUs(value string) error {
	n, ok := parseCount(value)
	if !ok {
		return errors.New("write only a number of GPUs; the fields resources.pool and placement choose their type")
	}
	r.fields.GPU = &n
	return nil
}

func (r *sbatchRequest) setGenericResource(value string) error {
	kind, count, _ := strings.Cut(value, ":")
	if kind != "gpu" {
		return errors.New("only gpu:COUNT can be obeyed; for disk space write --tmp (the field resources.storage)")
	}
	return r.setGPUs(cmp.Or(count, "1"))
}

func requireOne(_ *sbatchRequest, value string) error {
	if value != "1" && value != "1-1" {
		return errors.New("a job is one task on one machine; " +
			"write --cpus-per-task (the field resources.cpu) for more cores, " +
			"or --array for more jobs")
	}
	return nil
}
