package schedule

import "example.com/sheaf/batch"

// Resources is an amount of an executor's capacity. Memory is in bytes.
type Resources struct{ Mcpu, Memory, GPUs int64 }

// ResourcesOf returns what a job asks for. For a service that is the sum over its instances.
func ResourcesOf(shape batch.Shape) Resources {
	return Resources{Mcpu: shape.CoresMcpu, Memory: shape.MemoryBytes, GPUs: int64(shape.GPU)}.times(shape.Copies())
}

// Plus returns the sum.
func (r Resources) Plus(other Resources) Resources {
	return Resources{Mcpu: r.Mcpu + other.Mcpu, Memory: r.Memory + other.Memory, GPUs: r.GPUs + other.GPUs}
}

// Minus returns the difference, which may be negative.
func (r Resources) Minus(other Resources) Resources { return r.Plus(other.times(-1)) }

// Max returns the larger amount of each resource.
func (r Resources) Max(other Resources) Resources {
	return Resources{Mcpu: max(r.Mcpu, other.Mcpu), Memory: max(r.Memory, other.Memory), GPUs: max(r.GPUs, other.GPUs)}
}

func (r Resources) times(n int64) Resources {
	return Resources{Mcpu: r.Mcpu * n, Memory: r.Memory * n, GPUs: r.GPUs * n}
}

// Covers reports whether r is enough for a need. A need without GPUs is covered even while r's GPUs
// are negative, as the free ones are when a service waits to grow.
func (r Resources) Covers(need Resources) bool {
	return need.Mcpu <= r.Mcpu && need.Memory <= r.Memory && need.GPUs <= max(r.GPUs, 0)
}
