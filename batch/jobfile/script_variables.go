package jobfile

import (
	"bytes"
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/decode"
)

// A script that was written for a scheduler reads that scheduler's variables. Under its own "#!" line
// an unset one is empty, and the job succeeds on the wrong input. So each is set, or the script is refused.

// variableMention is a place where a script names such a variable.
type variableMention struct {
	name string
	line int
	// expanded is set if a shell expands it there. Otherwise the script may be in another language.
	expanded bool
	// optional is set if the script has a default for it, or has given it a value.
	optional bool
}

// schedulerVariable matches what comes before such a name, the name, and the operator after it.
var schedulerVariable = regexp.MustCompile(`(\\?\$\{?)?\b(SLURM_[A-Z_]+|SGE_[A-Z_]+|NSLOTS|LSB_D?JOB[A-Z_]+|` +
	`PBS_(?:O_[A-Z]+|ARRAY[A-Z_]*|JOB[A-Z]+|NODEFILE|NUM_PPN|NP)|HQ_(?:TASK_ID|JOB_ID|ENTRY|CPUS)|` +
	batch.ArrayIndexVar + `)\b(:?[-+=])?`)

// mentionFinder keeps the first mention of each kind for each variable.
type mentionFinder struct {
	found []variableMention
	// seen has the mentions without their lines.
	seen     map[variableMention]bool
	assigned map[string]bool
}

func (f *mentionFinder) scan(line string, number int) {
	for _, match := range schedulerVariable.FindAllStringSubmatch(line, -1) {
		if f.seen == nil {
			f.seen, f.assigned = map[variableMention]bool{}, map[string]bool{}
		}
		before, name, operator := match[1], match[2], match[3]
		hasDefault := before == "${" && operator != ""
		if strings.HasSuffix(operator, "=") && (before == "" || hasDefault) {
			f.assigned[name] = true
		}
		mention := variableMention{name: name, expanded: strings.HasPrefix(before, "$"), optional: hasDefault || f.assigned[name]}
		if !f.seen[mention] {
			f.seen[mention] = true
			mention.line = number
			f.found = append(f.found, mention)
		}
	}
}

// sizeVariables returns what Slurm would tell a job of this size.
func sizeVariables(resources batch.Resources) map[string]string {
	cores := wholeCores(resources.CPU)
	values := map[string]string{}
	for _, name := range []string{"SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "SLURM_JOB_CPUS_PER_NODE"} {
		values[name] = strconv.FormatInt(cores, 10)
	}
	if memory, err := resources.Memory.Bytes(); err == nil {
		values["SLURM_MEM_PER_NODE"] = strconv.FormatInt(memory>>20, 10)
		values["SLURM_MEM_PER_CPU"] = strconv.FormatInt(memory>>20/cores, 10)
	}
	for _, name := range []string{"SLURM_GPUS", "SLURM_GPUS_ON_NODE", "SLURM_GPUS_PER_NODE", "SLURM_GPUS_PER_TASK"} {
		values[name] = strconv.Itoa(resources.GPU)
	}
	return values
}

// Resize brings the Slurm variables in a spec into line with its resources, after those were changed.
// A faulty spec is left for the server to report.
func Resize(text []byte) []byte {
	if !bytes.Contains(text, []byte("SLURM_")) {
		return text
	}
	spec, err := decode.Spec(text)
	if err != nil {
		return text
	}
	resize(spec)
	return encode(spec)
}

func resize(spec *batch.Spec) {
	sizes := sizeVariables(spec.Resources)
	for i, v := range spec.Env {
		spec.Env[i].Value = cmp.Or(sizes[v.Name], v.Value)
	}
}

// knownVariables are all that Sheaf can give the value that Slurm would.
func (s *script) knownVariables(spec *batch.Spec, fields Fields) map[string]string {
	values := sizeVariables(spec.Resources)
	for _, name := range []string{"SLURM_NTASKS", "SLURM_NPROCS", "SLURM_NTASKS_PER_NODE", "SLURM_NNODES", "SLURM_JOB_NUM_NODES"} {
		values[name] = "1"
	}
	values["SLURM_JOB_NAME"] = spec.Label()
	if indexes := s.indexes(fields); indexes != nil && s.mentions("SLURM_ARRAY_TASK_STEP") && indexes.step() > 0 {
		values["SLURM_ARRAY_TASK_STEP"] = strconv.FormatInt(indexes.step(), 10)
	}
	return values
}

func (s *script) mentions(name string) bool {
	return slices.ContainsFunc(s.uses, func(use variableMention) bool { return use.name == name })
}

// provideVariables sets the variables that the script names, and returns an error for those that it
// needs and cannot have.
func (s *script) provideVariables(spec *batch.Spec, fields Fields) error {
	known := s.knownVariables(spec, fields)
	provide := func(name string) bool {
		_, isSet := variable(spec, name)
		if !isSet && known[name] != "" {
			setVariable(spec, name, known[name])
			return true
		}
		return isSet
	}
	// The programs that a script starts may read these themselves.
	if s.asked.fields.CPU != "" {
		provide("SLURM_CPUS_PER_TASK")
	}
	if s.asked.fields.Memory != "" {
		provide("SLURM_MEM_PER_NODE")
	}
	if s.asked.bytesPerCPU > 0 {
		provide("SLURM_MEM_PER_CPU")
	}
	var errs LineErrors
	for _, use := range s.uses {
		fromArray := use.name == taskIDVar && spec.Array != nil || use.name == batch.ArrayIndexVar && (spec.Array != nil || fields.TakesSheet)
		if fromArray || provide(use.name) {
			continue
		}
		if !use.optional && (use.expanded || s.asked.hasDirectives) {
			errs.addf(use.line, "%s would not be set; %s", use.name, variableAdvice(use.name))
		}
	}
	return errs.orNil()
}

func variableAdvice(name string) string {
	has := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(name, part) })
	}
	switch {
	case name == "SLURM_ARRAY_JOB_ID":
		return "write $SHEAF_BATCH_ID"
	case name == batch.ArrayIndexVar:
		return "give --each, or --array such as 0-9"
	case has("TASK_ID", "ARRAY", "JOBINDEX"):
		return "give --array, such as 1-10, and read $" + taskIDVar
	case has("JOB_ID", "JOBID"):
		return "write ${SHEAF_BATCH_ID}_${SHEAF_JOB_ID}"
	case has("SUBMIT_DIR", "WORKDIR"):
		return "a job starts in an empty folder of its own, so write the path out, or give --env " + name + `="$PWD"`
	case has("_MEM_"):
		return "give --memory, or write $SHEAF_MEMORY_BYTES"
	case has("CPUS", "NSLOTS", "_NP", "PPN", "NUMPROC"):
		return "write $SHEAF_CPUS"
	case has("TMPDIR"):
		return "write $TMPDIR"
	}
	return "give it with --env, or write ${" + name + ":-} if it may be empty"
}

// checkArrayIndex refuses a script that would take an element's position for its index.
func (s *script) checkArrayIndex(indexes *Indexes) error {
	if indexes.last() == int64(len(indexes.ids)-1) || s.mentions(taskIDVar) {
		return nil
	}
	for _, use := range s.uses {
		if use.name == batch.ArrayIndexVar {
			return errorAt(use.line, "%s counts from 0, whatever --array says; read $%s, or start the array at 0", use.name, taskIDVar)
		}
	}
	return nil
}
