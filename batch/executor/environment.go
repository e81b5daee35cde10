package executor

import (
	"strconv"

	"example.com/sheaf/batch"
)

// threadCountVars are read by numerical libraries that otherwise start a thread for each core of
// the machine, however few the job was given.
var threadCountVars = []string{
	"OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS",
	"NUMEXPR_NUM_THREADS", "NUMBA_NUM_THREADS", "RAYON_NUM_THREADS", "POLARS_MAX_THREADS",
}

// DefaultVars is the variables that a job gets unless it sets them itself.
func (a Attempt) DefaultVars() []batch.Var {
	count := a.wholeCores()
	// The other variables take precedence over OMP_NUM_THREADS, so they must not undo a job's choice of fewer.
	for _, v := range a.Spec.Env {
		if v.Name != "OMP_NUM_THREADS" {
			continue
		}
		own, err := strconv.ParseInt(v.Value, 10, 64)
		if err == nil && own > 0 {
			count = min(own, a.wholeCores())
		}
	}
	threads := strconv.FormatInt(count, 10)
	vars := make([]batch.Var, len(threadCountVars))
	for i, name := range threadCountVars {
		vars[i] = batch.Var{Name: name, Value: threads}
	}
	return vars
}

// Identity is the variables that tell a job which job it is and what it was given. A job cannot set them.
func (a Attempt) Identity() []batch.Var {
	vars := []batch.Var{
		{Name: "SHEAF_BATCH_ID", Value: strconv.FormatInt(a.BatchID, 10)},
		{Name: "SHEAF_JOB_ID", Value: strconv.FormatInt(a.JobID, 10)},
		{Name: "SHEAF_ATTEMPT", Value: strconv.Itoa(a.Number)},
		{Name: "SHEAF_CPUS", Value: strconv.FormatInt(a.wholeCores(), 10)},
		{Name: "SHEAF_MEMORY_BYTES", Value: strconv.FormatInt(a.Granted.MemoryBytes, 10)},
	}
	if a.Instance > 0 {
		vars = append(vars, batch.Var{Name: "SHEAF_INSTANCE", Value: strconv.Itoa(a.Instance - 1)})
	}
	return vars
}

// wholeCores is a number that a program's --threads takes: rounded down, and at least 1.
func (a Attempt) wholeCores() int64 {
	return max(1, a.Granted.CoresMcpu/1000)
}
