package sizing

import (
	"fmt"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/units"
	"example.com/sheaf/batch/rules/validate"
)

// Machine is what the local executor may fill. A nil *Machine stands for a cluster, or for an
// executor that is not known, and limits nothing.
type Machine struct {
	Mcpu        int64 `json:"cores_mcpu"`
	MemoryBytes int64 `json:"memory_bytes"`
	GPUs        int   `json:"gpus"`
}

// Limit returns what a job of this shape really gets. A job keeps the shape that it was accepted
// with, so that it gets all of it if the server is started again with more.
func (m *Machine) Limit(shape batch.Shape) batch.Shape {
	if m == nil {
		return shape
	}
	shape.CoresMcpu = min(shape.CoresMcpu, m.Mcpu)
	shape.MemoryBytes = min(shape.MemoryBytes, m.MemoryBytes)
	return shape
}

// Grant returns what a job runs with. A pool's default image applies only on a cluster.
func (m *Machine) Grant(granted batch.Granted, spec *batch.Spec) batch.Granted {
	if m == nil {
		return granted
	}
	granted.Shape = m.Limit(granted.Shape)
	granted.Image = spec.Image
	return granted
}

// LacksGPUs says why a job that wants so many GPUs can never run here, or returns "". Unlike cores
// and memory, GPUs are never cut down: a program that finds none may quietly do something else.
func (m *Machine) LacksGPUs(wanted int) string {
	if m == nil || wanted <= m.GPUs {
		return ""
	}
	return fmt.Sprintf("asks for %s, but the server has %s; `sheaf serve --gpus` sets how many",
		units.FormatGPUs(wanted), units.FormatGPUs(m.GPUs))
}

// ShortfallNotes tells a user that a job gets less than it was accepted with, if it does. Cores that
// it was given only to stand for its memory are no loss.
func ShortfallNotes(spec *batch.Spec, accepted, granted batch.Shape) []string {
	asked, _ := readRequest(spec, &validate.Faults{})
	var shortfalls []string
	if granted.CoresMcpu < asked.mcpu {
		shortfalls = append(shortfalls, fmt.Sprintf("cpu %s instead of %s",
			units.FormatCores(granted.CoresMcpu), units.FormatCores(asked.mcpu)))
	}
	if granted.MemoryBytes < accepted.MemoryBytes {
		shortfalls = append(shortfalls, fmt.Sprintf("memory %s instead of %s",
			units.FormatBytes(granted.MemoryBytes), units.FormatBytes(accepted.MemoryBytes)))
	}
	if shortfalls == nil {
		return nil
	}
	return []string{"the job is limited to what the server's machine has: " + strings.Join(shortfalls, ", and ")}
}

// The most that a job may ask of MachinePools. These bounds keep the products in shapeIn from overflowing.
const (
	maxMachineCores  = 1 << 16
	maxMachineMemory = 1 << 52
)

// MachinePools returns the default pools, enlarged to a machine whose disk has this size. They never
// shrink, so that a job is sized alike on every machine. They also take a job that asks for more
// cores or memory than their workers have, since Limit cuts it down to the machine.
func MachinePools(machine Machine, diskBytes int64) Pools {
	pools := DefaultPools()
	for i := range pools {
		pool := &pools[i]
		pool.Cores = max(pool.Cores, min((machine.Mcpu+999)/1000, maxMachineCores))
		pool.MachineMemory = min(machine.MemoryBytes, maxMachineMemory)
		pool.StorageBytes = max(pool.StorageBytes, diskBytes)
		pool.GPU = machine.GPUs
	}
	return pools
}
