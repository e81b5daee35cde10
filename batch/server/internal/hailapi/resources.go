package hailapi

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/big"
	"math/bits"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/sizing"
	"example.com/sheaf/batch/rules/units"
	"example.com/sheaf/batch/rules/validate"
)

const (
	defaultCPU, defaultMemory, defaultStorage = "1", "standard", "0Gi"

	gib           = 1 << 30
	leastMcpu     = 250
	leastStorage  = 10 * gib
	numberPattern = `[+]?((?:[0-9]*[.])?[0-9]+)`
)

var (
	cpuPattern   = regexp.MustCompile(`^` + numberPattern + `(m)?$`)
	bytesPattern = regexp.MustCompile(`^` + numberPattern + `([KMGTP]i?)?B?$`)
)

// request is a job's resources as they were sent. Empty means absent.
type request struct {
	cpu, memory, storage string
	// dedicated is true if preemptible is false.
	dedicated bool
	// form2020 jobs are sized as native ones are, which is the rule of 2020.
	form2020 bool
}

// sized is a request as native resources, or else its faults.
type sized struct {
	resources                  batch.Resources
	resourcesJSON, requestJSON []byte
	faults                     []batch.Fault
}

// sizer sizes the jobs of one bunch, most of which repeat a request.
type sizer struct {
	pools sizing.Pools
	// project is called only if some pool is not open to all.
	project func() (string, error)
	known   map[request]*sized
}

func (s *sizer) size(r request) (*sized, error) {
	if result, ok := s.known[r]; ok {
		return result, nil
	}
	var project string
	if slices.ContainsFunc(s.pools, func(p batch.Pool) bool { return len(p.Projects) > 0 }) {
		var err error
		project, err = s.project()
		if err != nil {
			return nil, err
		}
	}
	rule, result := sizeToday, &sized{requestJSON: encode(r.cpu + "," + r.memory + "," + r.storage)}
	if r.form2020 {
		rule = size2020
	}
	result.resources, result.faults = rule(r, s.pools, project)
	if r.dedicated {
		result.resources.Preemptible = new(false)
	}
	result.resourcesJSON = encode(result.resources)
	const mostRemembered = 1024
	if len(s.known) == 0 || len(s.known) == mostRemembered {
		s.known = map[request]*sized{}
	}
	s.known[r] = result
	return result, nil
}

func unsatisfiable(why string) batch.Fault {
	return batch.Fault{Pointer: "/resources", Detail: "is refused: the resource requests are unsatisfiable: " + why}
}

func size2020(r request, pools sizing.Pools, project string) (batch.Resources, []batch.Fault) {
	spec := batch.Spec{Resources: batch.Resources{CPU: batch.Quantity(r.cpu), Memory: batch.Quantity(r.memory), Storage: batch.Quantity(r.storage)}}
	var found validate.Faults
	pools.Size(&spec, project, &found)
	e, ok := errors.AsType[*batch.Error](found.Err())
	if !ok {
		return spec.Resources, nil
	}
	for i, fault := range e.Faults {
		if found.IsUnsatisfiable(fault) {
			e.Faults[i].Detail = unsatisfiable("it " + fault.Detail).Detail
		}
	}
	return spec.Resources, e.Faults
}

// demand is a request in numbers. class is set in place of memory if that was a word.
type demand struct {
	mcpu, memory, storage int64
	class                 string
}

func readDemand(r request) (d demand, faults []batch.Fault) {
	fail := func(key, format string, args ...any) {
		faults = append(faults, batch.Fault{Pointer: "/resources/" + key, Detail: fmt.Sprintf(format, args...)})
	}
	cpu, memory := cmp.Or(r.cpu, defaultCPU), cmp.Or(r.memory, defaultMemory)
	var ok bool
	d.mcpu, ok = millicores(cpu)
	if !ok {
		fail("cpu", "must match regex: %s", cpuPattern)
	} else if d.mcpu != pack(d.mcpu) {
		fail("cpu", "is a bad resource request for job: cpu must be a power of two with a min of 0.25; found %s", cpu)
	}
	if slices.Contains(sizing.MemoryClasses, memory) {
		d.class = memory
	} else if d.memory, ok = byteCount(memory); !ok {
		fail("memory", "must match regex: %s, or else .resources.memory must be one of: %s", bytesPattern, strings.Join(sizing.MemoryClasses, ", "))
	}
	d.storage, ok = byteCount(cmp.Or(r.storage, defaultStorage))
	if !ok {
		fail("storage", "must match regex: %s", bytesPattern)
	} else if d.storage > 0 {
		d.storage = max(leastStorage, divideUp(d.storage, gib)*gib)
	}
	return d, faults
}

// sizeToday applies Hail's present rule to our pools. Of those that fit, a memory word takes the
// first, and a size the one where the job costs least, then the one where it takes least.
func sizeToday(r request, pools sizing.Pools, project string) (batch.Resources, []batch.Fault) {
	d, faults := readDemand(r)
	if faults != nil {
		return batch.Resources{}, faults
	}
	pools = slices.DeleteFunc(slices.Clone(pools), func(p batch.Pool) bool {
		return !sizing.IsOpenTo(p, project) || sizing.IsKeptForGPUs(p) || r.dedicated && p.Preemptible
	})
	// standard is what the client's tools send unasked, so it must work where no pool has that class.
	anyClass := d.class == "" || d.class == defaultMemory && !slices.ContainsFunc(pools, func(p batch.Pool) bool { return p.MemoryClass == d.class })
	var best batch.Pool
	var bestMcpu int64
	for _, p := range pools {
		if !anyClass && p.MemoryClass != d.class || d.memory > p.Cores*p.MemoryPerCore || d.storage > p.StorageBytes {
			continue
		}
		mcpu := pack(max(d.mcpu, divideUp(d.memory*1000, p.MemoryPerCore)))
		cheaper := cmp.Or(cmp.Compare(p.PricePerCoreHour*float64(mcpu), best.PricePerCoreHour*float64(bestMcpu)),
			cmp.Compare(mcpu, bestMcpu), cmp.Compare(p.MemoryPerCore, best.MemoryPerCore)) < 0
		if mcpu <= p.Cores*1000 && (bestMcpu == 0 || d.class == "" && cheaper) {
			best, bestMcpu = p, mcpu
		}
	}
	var resources batch.Resources
	switch {
	case bestMcpu > 0:
		// With no memory named, a native job gets its cores' share, as Hail's does.
		resources = batch.Resources{CPU: batch.Quantity(units.FormatCores(bestMcpu)), Pool: best.Name}
	case d.class == "" && slices.ContainsFunc(pools, d.fitsMachine):
		// No power of two of the machine's cores stands for this much memory, so it is sized as a native job.
		resources = batch.Resources{CPU: batch.Quantity(units.FormatCores(d.mcpu)), Memory: batch.Quantity(fmt.Sprintf("%dB", d.memory))}
	default:
		return batch.Resources{}, []batch.Fault{unsatisfiable(describeMisfit(r, pools))}
	}
	if d.storage > 0 {
		resources.Storage = batch.Quantity(strconv.FormatInt(d.storage/gib, 10) + "Gi")
	}
	return resources, nil
}

func (d demand) fitsMachine(p batch.Pool) bool {
	return sizing.IsMachinePool(p) && d.mcpu <= p.Cores*1000 && d.memory <= p.Memory() && d.storage <= p.StorageBytes
}

func describeMisfit(r request, pools sizing.Pools) string {
	text := fmt.Sprintf("no pool has cpu=%s, memory=%s, storage=%s, preemptible=%t",
		cmp.Or(r.cpu, defaultCPU), cmp.Or(r.memory, defaultMemory), cmp.Or(r.storage, defaultStorage), !r.dedicated)
	for _, p := range pools {
		text += fmt.Sprintf(" (%s has %d cores, %s of memory and %s of storage)", p.Name, p.Cores, units.FormatBytes(p.Memory()), units.FormatBytes(p.StorageBytes))
	}
	return text
}

// pack returns the least of 250, 500, 1000, 2000 and so on that is at least mcpu.
func pack(mcpu int64) int64 {
	return leastMcpu << bits.Len64(uint64(max(1, divideUp(mcpu, leastMcpu))-1))
}

func divideUp(a, b int64) int64 { return (a + b - 1) / b }

// amount reads a number and its unit, and returns the exact product of the number and the unit's
// scale, rounded down, and whether anything was cut off. What no worker has comes back as a
// number that is still safe to compute with.
func amount(pattern *regexp.Regexp, text string, scaleOf func(unit string) int64) (n int64, cut, ok bool) {
	const longest, most = 64, math.MaxInt64 >> 12
	if len(text) > longest {
		return 0, false, false
	}
	match := pattern.FindStringSubmatch(text)
	if match == nil {
		return 0, false, false
	}
	whole, fraction, _ := strings.Cut(match[1], ".")
	digits, _ := new(big.Int).SetString(whole+fraction, 10)
	divisor := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(len(fraction))), nil)
	quotient, rest := digits.QuoRem(digits.Mul(digits, big.NewInt(scaleOf(match[2]))), divisor, new(big.Int))
	if !quotient.IsInt64() {
		return most, false, true
	}
	return min(quotient.Int64(), most), rest.Sign() > 0, true
}

// millicores rounds down, as Hail does.
func millicores(text string) (int64, bool) {
	n, _, ok := amount(cpuPattern, text, func(unit string) int64 {
		if unit == "m" {
			return 1
		}
		return 1000
	})
	return n, ok
}

// byteCount rounds up.
func byteCount(text string) (int64, bool) {
	n, cut, ok := amount(bytesPattern, text, func(unit string) int64 {
		scale, _ := batch.Quantity("1" + unit + "B").Bytes() // the pattern allows only units that this knows
		return scale
	})
	if cut {
		n++
	}
	return n, ok
}
