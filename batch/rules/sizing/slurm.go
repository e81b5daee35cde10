package sizing

import (
	"slices"
	"strconv"
	"strings"

	"example.com/sheaf/batch"
)

// SlurmAnnotation is the annotation that lists, between spaces, those of Slurm's variables for a
// job's size that the job is to get. Their values cannot be in its env, since they are known only
// when an attempt starts: the machine may have less than was asked for, and a retry may get more.
const SlurmAnnotation = "slurm_variables"

// slurmSize returns what a variable of Slurm's says of a shape, and whether it is one for a job's size.
func slurmSize(name string, shape batch.Shape) (int64, bool) {
	cores, mebibytes := max(1, shape.CoresMcpu/1000), shape.MemoryBytes>>20
	switch name {
	case "SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "SLURM_JOB_CPUS_PER_NODE":
		return cores, true
	case "SLURM_MEM_PER_NODE":
		return mebibytes, true
	case "SLURM_MEM_PER_CPU":
		return mebibytes / cores, true
	case "SLURM_GPUS", "SLURM_GPUS_ON_NODE", "SLURM_GPUS_PER_NODE", "SLURM_GPUS_PER_TASK":
		return int64(shape.GPU), true
	}
	return 0, false
}

// IsSlurmSize reports whether SlurmAnnotation can list the variable.
func IsSlurmSize(name string) bool {
	_, isSize := slurmSize(name, batch.Shape{})
	return isSize
}

// SlurmVars returns the variables that the spec's SlurmAnnotation lists and its env does not set,
// for an attempt that gets this shape.
func SlurmVars(s *batch.Spec, granted batch.Shape) []batch.Var {
	var vars []batch.Var
	seen := map[string]bool{}
	for name := range strings.FieldsSeq(s.Annotations[SlurmAnnotation]) {
		value, isSize := slurmSize(name, granted)
		if !isSize || seen[name] {
			continue
		}
		seen[name] = true
		if !slices.ContainsFunc(s.Env, func(v batch.Var) bool { return v.Name == name }) {
			vars = append(vars, batch.Var{Name: name, Value: strconv.FormatInt(value, 10)})
		}
	}
	return vars
}
