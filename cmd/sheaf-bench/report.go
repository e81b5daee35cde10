package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"os"
	"runtime"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

type report struct {
	// environment describes the machine and the run, a line for each part.
	environment []string
	rows        []row
}

// A row is a line of the table. Without a target it only reports.
type row struct {
	work string
	// format has a %s for each number.
	format string
	// numbers has the result first, and then the measurements that it came from.
	numbers []float64
	target  string
	met     bool
}

func newRow(work, format string, numbers ...float64) row {
	return row{work: work, format: format, numbers: numbers}
}

func (r row) withTarget(target string, met bool) row {
	r.target = target
	r.met = met
	return r
}

// shareRow gives the median of the rounds' ratios, which need not be the ratio of the median rates.
func shareRow(work string, pairs []pair, least float64) row {
	share := medianOf(pairs, pair.share)
	r := newRow(work, "%s (%s jobs/s against %s; by round"+strings.Repeat(" %s", len(pairs))+")",
		share, medianOf(pairs, pair.subjectRate), medianOf(pairs, pair.referenceRate))
	for _, p := range pairs {
		r.numbers = append(r.numbers, p.share())
	}
	return r.withTarget(fmt.Sprintf("%.2f or more", least), share >= least)
}

func memoryRow(work string, peakMiB float64) row {
	return newRow(work+", server's peak RSS", "%s MiB", peakMiB).withTarget("under 200 MiB", peakMiB < 200)
}

func (r row) String() string {
	numbers := make([]any, len(r.numbers))
	for i, n := range r.numbers {
		numbers[i] = formatNumber(n)
	}
	result := "**not met**"
	switch {
	case r.target == "":
		result = "reported"
	case r.met:
		result = "met"
	}
	measured := fmt.Sprintf(r.format, numbers...)
	return fmt.Sprintf("| %s | %s | %s | %s |", r.work, measured, cmp.Or(r.target, "none"), result)
}

func (r report) print(w io.Writer) {
	for _, line := range r.environment {
		fmt.Fprintln(w, "-", line)
	}
	fmt.Fprint(w, "\n| Work | Measured | Target | Result |\n|---|---|---|---|\n")
	for _, line := range r.rows {
		fmt.Fprintln(w, line)
	}
}

// formatNumber keeps three significant digits, and all of a whole number's.
func formatNumber(n float64) string {
	if n >= 99.95 {
		return formatCount(int(math.Round(n)))
	}
	return fmt.Sprintf("%#.3g", n)
}

func formatCount(n int) string { return humanize.Comma(int64(n)) }

// describe asks MySQL for its settings, so that the report cannot claim a durability that was off.
func (b *bench) describe(ctx context.Context) ([]string, error) {
	var version string
	var poolMiB, flush, logBin, syncBinlog int
	err := b.root.QueryRowContext(ctx, `
		SELECT @@version, @@innodb_buffer_pool_size >> 20, @@innodb_flush_log_at_trx_commit, @@log_bin, @@sync_binlog`,
	).Scan(&version, &poolMiB, &flush, &logBin, &syncBinlog)
	if err != nil {
		return nil, err
	}
	memory := "unknown"
	kib, err := procKiB("/proc/meminfo", "MemTotal")
	if err == nil {
		memory = formatNumber(kib/(1<<20)) + " GiB of"
	}
	return []string{
		fmt.Sprintf("Hardware: %d cores of %s and %s memory, shared by the client, the server and MySQL",
			runtime.NumCPU(), cmp.Or(procField("/proc/cpuinfo", "model name"), "an unknown processor"), memory),
		fmt.Sprintf("Go: %s %s/%s", runtime.Version(), runtime.GOOS, runtime.GOARCH),
		fmt.Sprintf("MySQL: %s, buffer pool %s MiB, innodb_flush_log_at_trx_commit=%d, log_bin=%d, sync_binlog=%d",
			version, formatCount(poolMiB), flush, logBin, syncBinlog),
		fmt.Sprintf("Run: -rounds %d -scale %g -settle %s; times and ratios are medians, and memory is the highest seen",
			b.rounds, b.scale, b.settle),
	}, nil
}

// procKiB reads a size from a file in /proc.
func procKiB(file, name string) (float64, error) {
	return strconv.ParseFloat(strings.TrimSuffix(procField(file, name), " kB"), 64)
}

// procField returns the value of the first "name: value" line of a file, or "" if there is none.
func procField(file, name string) string {
	text, _ := os.ReadFile(file)
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
