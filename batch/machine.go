package batch

import (
	"fmt"
	"strings"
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
func (m *Machine) Limit(shape Shape) Shape {
	if m == nil {
		return shape
	}
	shape.CoresMcpu = min(shape.CoresMcpu, m.Mcpu)
	shape.MemoryBytes = min(shape.MemoryBytes, m.MemoryBytes)
	return shape
}

// Grant returns what a job runs with. A pool's default image applies only on a cluster.
func (m *Machine) Grant(granted Granted, spec *Spec) Granted {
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
		FormatGPUs(wanted), FormatGPUs(m.GPUs))
}

// FormatGPUs returns a text such as "1 GPU" or "2 GPUs".
func FormatGPUs(n int) string {
	if n == 1 {
		return "1 GPU"
	}
	return fmt.Sprintf("%d GPUs", n)
}

// ShortfallNotes tells a user that a job gets less than it was accepted with, if it does. Cores that
// it was given only to stand for its memory are no loss.
func ShortfallNotes(spec *Spec, accepted, granted Shape) []string {
	asked, _ := readDemand(spec, &Faults{})
	var less []string
	if granted.CoresMcpu < asked.mcpu {
		less = append(less, fmt.Sprintf("cpu %s instead of %s", FormatCores(granted.CoresMcpu), FormatCores(asked.mcpu)))
	}
	if granted.MemoryBytes < accepted.MemoryBytes {
		less = append(less, fmt.Sprintf("memory %s instead of %s", FormatBytes(granted.MemoryBytes), FormatBytes(accepted.MemoryBytes)))
	}
	if less == nil {
		return nil
	}
	return []string{"the job is limited to what the server's machine has: " + strings.Join(less, ", and ")}
}

// The most that a job may ask of MachinePools. These bounds keep the products in grant from overflowing.
const (
	mostCores  = 1 << 16
	mostMemory = 1 << 52
)

// MachinePools are the default pools, enlarged to a machine whose disk has this size. They never
// shrink, so that a job is sized alike on every machine. They also take a job that asks for more
// cores or memory than their workers have, since Limit cuts it down to the machine.
func MachinePools(m Machine, diskBytes int64) Pools {
	pools := DefaultPools()
	for i := range pools {
		p := &pools[i]
		p.Cores = max(p.Cores, min((m.Mcpu+999)/1000, mostCores))
		p.MachineMemory = min(m.MemoryBytes, mostMemory)
		p.StorageBytes = max(p.StorageBytes, diskBytes)
		p.GPU = m.GPUs
	}
	return pools
}
