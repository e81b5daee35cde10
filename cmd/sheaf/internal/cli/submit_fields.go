package cli

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/jobfile"
)

// jobOptions are the flags of submit that set the jobs' own fields.
type jobOptions struct {
	cpu       string
	memory    string
	gpu       int
	image     string
	timeLimit string
	env       []string
	array     string
}

// jobFlags has the flag that sets each field, by the field's JSON Pointer.
var jobFlags = map[string]string{
	"/resources/cpu": "cpu", "/resources/memory": "memory", "/resources/gpu": "gpu",
	"/image": "image", "/timeout": "time-limit", "/env": "env", "/array": "array",
}

func (o *jobOptions) register(flags *pflag.FlagSet) {
	const scope = "for a script or a list of commands: "
	flags.StringVar(&o.cpu, "cpu", "", scope+"each job's `cores`")
	flags.StringVar(&o.memory, "memory", "", scope+"each job's memory, a `size` such as 8Gi")
	flags.IntVar(&o.gpu, "gpu", 0, scope+"each job's GPUs")
	flags.StringVar(&o.image, "image", "", scope+"the image to run in")
	flags.StringVar(&o.timeLimit, "time-limit", "", scope+"how long each job may run, a `duration` such as 2h")
	flags.StringArrayVar(&o.env, "env", nil, scope+"a variable, as `NAME=VALUE`; may be repeated")
	flags.StringVar(&o.array, "array", "",
		"run a script for each of these `indexes`, such as 1-10, in $SLURM_ARRAY_TASK_ID")
}

// applyTo gives the flags to a source's jobs, or refuses those that its format cannot take.
func (o *jobOptions) applyTo(src *source, hasSheet bool, flags *pflag.FlagSet) error {
	format := src.file.Format
	if format == jobfile.YAML || format == jobfile.JSON {
		for _, pointer := range slices.Sorted(maps.Keys(jobFlags)) {
			if flags.Changed(jobFlags[pointer]) {
				field := strings.ReplaceAll(pointer[1:], "/", ".")
				return fmt.Errorf("--%s is not for YAML or JSON; write the field %s in %s",
					jobFlags[pointer], field, clean(src.name))
			}
		}
		return nil
	}
	if format == jobfile.Commands && (o.array != "" || hasSheet) {
		return fmt.Errorf("%s is a list of commands, so --array and --each have nothing to fill; "+
			"to run all of it for each index or row, give --format script", clean(src.name))
	}
	fields, err := o.fields(flags)
	if err != nil {
		return err
	}
	fields.TakesSheet = hasSheet
	return src.file.SetFields(fields)
}

func (o *jobOptions) fields(flags *pflag.FlagSet) (jobfile.Fields, error) {
	fields := jobfile.Fields{
		CPU:     batch.Quantity(o.cpu),
		Memory:  batch.Quantity(o.memory),
		Image:   o.image,
		Timeout: batch.Duration(o.timeLimit),
	}
	if flags.Changed("gpu") {
		fields.GPU = &o.gpu
	}
	for _, pair := range o.env {
		name, value, ok := strings.Cut(pair, "=")
		if !ok {
			return fields, fmt.Errorf("--env takes NAME=VALUE, not %s", batch.Quote(pair))
		}
		fields.Env = append(fields.Env, batch.Var{Name: name, Value: value})
	}
	if o.array == "" {
		return fields, nil
	}
	n, err := strconv.Atoi(o.array)
	if err == nil && n > 1 {
		return fields, fmt.Errorf(
			"--array %d may be a count or an index; write 1-%[1]d for that many jobs, or %[1]d-%[1]d for one", n)
	}
	indexes, err := jobfile.ParseIndexes(o.array)
	if err != nil {
		return fields, fmt.Errorf("--array: %w", err)
	}
	fields.Array = indexes
	return fields, nil
}
