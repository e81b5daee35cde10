package sizing

import (
	"slices"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/validate"
)

// MemoryClasses are the words that resources.memory takes in place of a size.
var MemoryClasses = []string{"lowmem", "standard", "highmem"}

// request is the resources that a job asks for, as numbers.
type request struct {
	mcpu        int64
	memory      int64 // in bytes; 0 means the cores' share of a worker's memory
	storage     int64 // in bytes
	gpu         int
	preemptible bool
	class       string // one of MemoryClasses, or ""
	// storagePointer locates the field that gave the storage, which has two names.
	storagePointer string
}

// readRequest parses the spec's resources, and reports whether all of them could be read.
// Any field of the spec that this package reads must also be in sizeRequest, in package plan.
func readRequest(spec *batch.Spec, faults *validate.Faults) (request, bool) {
	resources := spec.Resources
	asked := request{
		mcpu:           1000,
		gpu:            resources.GPU,
		preemptible:    resources.AllowsPreemptible(),
		storagePointer: "/resources/storage",
	}
	word := strings.ToLower(string(resources.Memory))
	if slices.Contains(MemoryClasses, word) {
		asked.class = word
		resources.Memory = ""
	}
	if resources.Storage == "" && spec.PVCSize != "" {
		resources.Storage = spec.PVCSize
		asked.storagePointer = "/pvc_size"
	}

	readable := resources.GPU >= 0 // Package validate reports a negative number.
	read := func(pointer string, amount batch.Quantity, parse func(batch.Quantity) (int64, error)) int64 {
		n, err := parse(amount)
		if err != nil {
			faults.Addf(pointer, "%v", err)
			readable = false
		}
		return n
	}
	if resources.CPU != "" {
		asked.mcpu = read("/resources/cpu", resources.CPU, batch.Quantity.Millicores)
	}
	if resources.Memory != "" {
		asked.memory = read("/resources/memory", resources.Memory, validate.MemoryBytes)
	}
	if resources.Storage != "" {
		asked.storage = read(asked.storagePointer, resources.Storage, batch.Quantity.Bytes)
	}
	return asked, readable
}
