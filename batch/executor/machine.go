package executor

import "example.com/sheaf/batch"

// Machine returns the one machine that the executor fills, or nil if it has a Cluster.
func (i Info) Machine() *batch.Machine {
	if i.Cluster != nil {
		return nil
	}
	return &batch.Machine{Mcpu: i.Mcpu, MemoryBytes: i.MemoryBytes, GPUs: i.GPUs}
}
