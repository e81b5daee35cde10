package jobfile

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/sizing"
)

// A script that was written for a scheduler reads that scheduler's variables. Under its own "#!" line
// an unset one is empty, and the job succeeds on the wrong input. So each is set, or the script is refused.

// variableMention is a place where a script names such a variable.
type variableMention struct {
	name string
	line int
	// expanded is set if a shell expands it there. Otherwise the script may be in another language.
	expanded bool
	// optional is set if the script allows for its absence, or has given it a value.
	optional bool
}

// schedulerVariable matches what comes before such a name, the name, and the operator after it.
var schedulerVariable = regexp.MustCompile(`(\\?\$\{?)?\b(SLURM_[A-Z_]+|SGE_[A-Z_]+|NSLOTS|LSB_D?JOB[A-Z_]+|` +
	`PBS_(?:O_[A-Z]+|ARRAY[A-Z_]*|JOB[A-Z]+|NODEFILE|NUM_PPN|NP)|HQ_(?:TASK_ID|JOB_ID|ENTRY|CPUS)|` +
	batch.ArrayIndexVar + `)\b(:?[-+=])?`)

// What stands around a name where a language other than the shell's allows for its absence: Python's
// lookups that give None, a test with "in", and a default as a further argument or after an operator.
var (
	beforeOptional = regexp.MustCompile(`(?:\.get|\bos\.getenv)\(\s*["']$`)
	afterOptional  = regexp.MustCompile(`^(?:["']\s*(?:,|(?:not\s+)?in\b)|["']?[\]})]?\s*(?://|\|\||\?\?))`)
)

// allowsAbsence looks at only a little of the text on each side of a name, which keeps the work linear.
func allowsAbsence(before, after string) bool {
	const contextBytes = 40
	return beforeOptional.MatchString(before[max(0, len(before)-contextBytes):]) ||
		afterOptional.MatchString(after[:min(len(after), contextBytes)])
}

// mentionFinder keeps the first mention of each kind for each variable.
type mentionFinder struct {
	found []variableMention
	// seen has the mentions without their lines.
	seen     map[variableMention]bool
	assigned map[string]bool
}

func (f *mentionFinder) scan(line string, number int) {
	for _, at := range schedulerVariable.FindAllStringSubmatchIndex(line, -1) {
		if f.seen == nil {
			f.seen, f.assigned = map[variableMention]bool{}, map[string]bool{}
		}
		nameStart, nameEnd := at[4], at[5]
		before, name, operator := line[at[0]:nameStart], line[nameStart:nameEnd], line[nameEnd:at[1]]
		hasDefault := before == "${" && operator != ""
		if strings.HasSuffix(operator, "=") && (before == "" || hasDefault) {
			f.assigned[name] = true
		}
		mention := variableMention{
			name:     name,
			expanded: strings.HasPrefix(before, "$"),
			optional: hasDefault || f.assigned[name],
		}
		if !mention.expanded && allowsAbsence(line[:nameStart], line[nameEnd:]) {
			mention.optional = true
		}
		if !f.seen[mention] {
			f.seen[mention] = true
			mention.line = number
			f.found = append(f.found, mention)
		}
	}
}

// askForSize has the server set one of Slurm's variables for the job's size, at each attempt.
func askForSize(spec *batch.Spec, name string) {
	names := strings.Fields(spec.Annotations[sizing.SlurmAnnotation])
	if slices.Contains(names, name) {
		return
	}
	if spec.Annotations == nil {
		spec.Annotations = map[string]string{}
	}
	spec.Annotations[sizing.SlurmAnnotation] = strings.Join(append(names, name), " ")
}

// knownVariables are those of Slurm's whose values are known at submission.
func (s *script) knownVariables(spec *batch.Spec, fields Fields) map[string]string {
	values := map[string]string{}
	for _, name := range []string{
		"SLURM_NTASKS", "SLURM_NPROCS", "SLURM_NTASKS_PER_NODE", "SLURM_NNODES", "SLURM_JOB_NUM_NODES",
	} {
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
		switch {
		case isSet:
		case sizing.IsSlurmSize(name):
			askForSize(spec, name)
		case known[name] != "":
			setVariable(spec, name, known[name])
		default:
			return false
		}
		return true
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
		fromArray := use.name == taskIDVar && spec.Array != nil ||
			use.name == batch.ArrayIndexVar && (spec.Array != nil || fields.TakesSheet)
		if fromArray || provide(use.name) {
			continue
		}
		if !use.optional && (use.expanded || s.asked.hasDirectives) {
			errs.addf(use.line, "%s would not be set; %s", use.name, use.advice())
		}
	}
	return errs.orNil()
}

// advice names variables without a $, since the script may be in any language.
func (m variableMention) advice() string {
	name := m.name
	has := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(name, part) })
	}
	switch {
	case name == "SLURM_ARRAY_JOB_ID":
		return "read SHEAF_BATCH_ID instead"
	case name == batch.ArrayIndexVar:
		return "give --each, or --array such as 0-9"
	case has("TASK_ID", "ARRAY", "JOBINDEX"):
		return "give --array, such as 1-10, and read " + taskIDVar
	case has("JOB_ID", "JOBID"):
		return "read SHEAF_BATCH_ID and SHEAF_JOB_ID instead, which together identify the job"
	case has("SUBMIT_DIR", "WORKDIR"):
		return "a job starts in an empty folder of its own, so write the path out, or give --env " + name + `="$PWD"`
	case has("_MEM_"):
		return "read SHEAF_MEMORY_BYTES instead"
	case has("CPUS", "NSLOTS", "_NP", "PPN", "NUMPROC"):
		return "read SHEAF_CPUS instead"
	case has("TMPDIR"):
		return "read TMPDIR instead"
	case m.expanded:
		return "give it with --env, or write ${" + name + ":-} if it may be empty"
	}
	return "give it with --env, or read it with a default"
}

// checkArrayIndex refuses a script that would take an element's position for its index.
func (s *script) checkArrayIndex(indexes *Indexes) error {
	if indexes.last() == int64(len(indexes.ids)-1) || s.mentions(taskIDVar) {
		return nil
	}
	for _, use := range s.uses {
		if use.name == batch.ArrayIndexVar {
			return errorAt(use.line, "%s counts from 0, whatever --array says; read %s, or start the array at 0",
				use.name, taskIDVar)
		}
	}
	return nil
}
