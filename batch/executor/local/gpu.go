//go:build linux || darwin

package local

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// visibleDevicesVar tells CUDA which of the machine's GPUs a process may use.
const visibleDevicesVar = "CUDA_VISIBLE_DEVICES"

const gpuQueryTimeout = 30 * time.Second

// findGPUs returns the GPUs that jobs may use, named as CUDA_VISIBLE_DEVICES takes them. A server
// that was itself confined to some, as under another scheduler, hands out only those.
func findGPUs(wanted *int) ([]string, error) {
	visible, isConfined := os.LookupEnv(visibleDevicesVar)
	if !isConfined {
		if wanted == nil {
			wanted = new(countMachineGPUs())
		}
		return numberedGPUs(*wanted), nil
	}
	devices := parseVisibleDevices(visible)
	if wanted == nil {
		return devices, nil
	}
	if *wanted > len(devices) {
		return nil, fmt.Errorf("--gpus is %d, but the server's %s lists %d", *wanted, visibleDevicesVar, len(devices))
	}
	return devices[:*wanted], nil
}

// parseVisibleDevices stops, as CUDA does, at the first entry that is no device, such as -1.
func parseVisibleDevices(list string) (devices []string) {
	for entry := range strings.SplitSeq(list, ",") {
		entry = strings.TrimSpace(entry)
		_, err := strconv.ParseUint(entry, 10, 16)
		if err != nil && !strings.HasPrefix(entry, "GPU-") && !strings.HasPrefix(entry, "MIG-") {
			break
		}
		devices = append(devices, entry)
	}
	return devices
}

func numberedGPUs(count int) []string {
	devices := make([]string, count)
	for i := range devices {
		devices[i] = strconv.Itoa(i)
	}
	return devices
}

// countMachineGPUs asks the program that comes with NVIDIA's driver. A machine without it has none.
func countMachineGPUs() int {
	ctx, cancel := context.WithTimeout(context.Background(), gpuQueryTimeout)
	defer cancel()
	output, _ := exec.CommandContext(ctx, "nvidia-smi", "--list-gpus").Output()
	count := 0
	for line := range strings.Lines(string(output)) {
		if strings.HasPrefix(line, "GPU ") {
			count++
		}
	}
	return count
}

// gpuPool gives each GPU to one attempt at a time. The driver starts no more than there are.
type gpuPool struct {
	mu   sync.Mutex
	free []string
}

func (p *gpuPool) take(count int) ([]string, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if count > len(p.free) {
		return nil, fmt.Errorf("the job needs %d GPUs, and %d are free; `sheaf serve --gpus` sets how many there are",
			count, len(p.free))
	}
	taken := slices.Clone(p.free[:count])
	p.free = slices.Delete(p.free, 0, count)
	return taken, nil
}

func (p *gpuPool) release(devices []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.free = append(p.free, devices...)
	slices.Sort(p.free)
}
