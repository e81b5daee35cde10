//go:build linux || darwin

package local

import (
	"bytes"
	"os"
	"runtime"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"example.com/sheaf/batch"
)

// usage reports what a finished process and its descendants used.
func (p *process) usage() batch.Usage {
	cpu := p.rusage.Utime.Nano() + p.rusage.Stime.Nano()
	usage := batch.Usage{CPUMillis: new(time.Duration(cpu).Round(time.Millisecond).Milliseconds())}
	if p.cgroup != nil {
		usage.PeakMemoryBytes = p.cgroup.peak.read()
	}
	if usage.PeakMemoryBytes == nil {
		usage.PeakMemoryBytes = p.largestResidentSet()
	}
	return usage
}

func (p *process) largestResidentSet() *int64 {
	if runtime.GOOS == "darwin" {
		return inBytes(p.rusage.Maxrss, 1)
	}
	if p.isSandboxed() {
		return inBytes(p.rusage.Maxrss, 1024)
	}
	// Our own child shared the server's memory until its exec, and Linux counts that as its own.
	var server unix.Rusage
	err := unix.Getrusage(unix.RUSAGE_SELF, &server)
	if err != nil || p.rusage.Maxrss <= server.Maxrss {
		return nil
	}
	return inBytes(p.rusage.Maxrss, 1024)
}

// inBytes takes a field whose width depends on the machine.
func inBytes[N int32 | int64](n N, unit int64) *int64 { return new(int64(n) * unit) }

// peakGauge reads a cgroup's highest use of memory. Its file stays open, because on v2 a reset
// holds only for the descriptor that asked for it. The file is nil if the kernel has none.
type peakGauge struct {
	file *os.File
	// stale is an earlier job's peak that could not be reset, as before Linux 6.12 on v2.
	stale int64
}

func openPeakGauge(name string) peakGauge {
	file, err := os.OpenFile(name, os.O_RDWR, 0)
	if err != nil {
		file, _ = os.Open(name)
	}
	return peakGauge{file: file}
}

func (g *peakGauge) reset() {
	if _, err := g.file.WriteAt([]byte("0"), 0); err != nil {
		if peak := g.read(); peak != nil {
			g.stale = *peak
		}
	}
}

// read returns nil if it cannot tell the peak since the last reset.
func (g *peakGauge) read() *int64 {
	var text [32]byte
	n, _ := g.file.ReadAt(text[:], 0)
	peak, err := strconv.ParseInt(string(bytes.TrimSpace(text[:n])), 10, 64)
	if err != nil || peak <= g.stale {
		return nil
	}
	return &peak
}
