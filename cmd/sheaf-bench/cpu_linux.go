package main

import (
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

// cpuTime adds up the CPU time of processes. Their clocks are exact, where /proc counts in steps of 10 ms.
func cpuTime(pids ...int) (total time.Duration, err error) {
	for _, pid := range pids {
		clock := int32(^pid<<3 | 2) // This is the id that clock_getcpuclockid(3) gives.
		var used unix.Timespec
		if err := unix.ClockGettime(clock, &used); err != nil {
			return 0, fmt.Errorf("reading the CPU time of process %d: %w", pid, err)
		}
		total += time.Duration(used.Nano())
	}
	return total, nil
}
