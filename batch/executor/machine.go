package executor

import "example.com/sheaf/batch/rules/sizing"

// Machine returns the one machine that the executor fills, or nil if it has a Cluster.
func (i Info) Machine() *sizing.Machine {
	if i.Cluster != nil {
		return nil
	}
	return &sizing.Machine{Mcpu: i.Mcpu, MemoryBytes: i.MemoryBytes, GPUs: i.GPUs}
}
