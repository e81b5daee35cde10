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
)

type report struct {
	setting []string
	rows    []row
}

// A row is a line of the table. Without a target it only reports.
type row struct {
	work    string
	format  string    // with a %s for each number
	numbers []float64 // the figure, then what it came from
	target  string
	met     bool
}

func newRow(work, format string, numbers ...float64) row {
	return row{work: work, format: format, numbers: numbers}
}

func (r row) judged(target string, met bool) row {
	r.target, r.met = target, met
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
	return r.judged(fmt.Sprintf("%.2f or more", least), share >= least)
}

func memoryRow(work string, peakMiB float64) row {
	return newRow(work+", server's peak RSS", "%s MiB", peakMiB).judged("under 200 MiB", peakMiB < 200)
}

func (r row) String() string {
	numbers := make([]any, len(r.numbers))
	for i, n := range r.numbers {
		numbers[i] = figure(n)
	}
	result := "**not met**"
	switch {
	case r.target == "":
		result = "reported"
	case r.met:
		result = "met"
	}
	return fmt.Sprintf("| %s | %s | %s | %s |", r.work, fmt.Sprintf(r.format, numbers...), cmp.Or(r.target, "none"), result)
}

func (r report) print(w io.Writer) {
	for _, line := range r.setting {
		fmt.Fprintln(w, "-", line)
	}
	fmt.Fprint(w, "\n| Work | Measured | Target | Result |\n|---|---|---|---|\n")
	for _, line := range r.rows {
		fmt.Fprintln(w, line)
	}
}

// figure keeps three significant digits, and all of a whole number's.
func figure(n float64) string {
	if n >= 99.95 {
		return count(int(math.Round(n)))
	}
	return fmt.Sprintf("%#.3g", n)
}

func count(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", count(n/1000), n%1000)
}

// describe asks MySQL for its settings, so that the report cannot claim a durability that was off.
func (b *bench) describe(ctx context.Context) ([]string, error) {
	var version string
	var poolMiB, flush, logBin, syncBinlog int
	err := b.root.QueryRowContext(ctx, "SELECT @@version, @@innodb_buffer_pool_size >> 20, @@innodb_flush_log_at_trx_commit, @@log_bin, @@sync_binlog").
		Scan(&version, &poolMiB, &flush, &logBin, &syncBinlog)
	memory := "unknown"
	if kib, err := strconv.ParseFloat(strings.TrimSuffix(procField("/proc/meminfo", "MemTotal"), " kB"), 64); err == nil {
		memory = figure(kib/(1<<20)) + " GiB of"
	}
	return []string{
		fmt.Sprintf("Hardware: %d cores of %s and %s memory, shared by the client, the server and MySQL",
			runtime.NumCPU(), cmp.Or(procField("/proc/cpuinfo", "model name"), "an unknown processor"), memory),
		fmt.Sprintf("Go: %s %s/%s", runtime.Version(), runtime.GOOS, runtime.GOARCH),
		fmt.Sprintf("MySQL: %s, buffer pool %s MiB, innodb_flush_log_at_trx_commit=%d, log_bin=%d, sync_binlog=%d",
			version, count(poolMiB), flush, logBin, syncBinlog),
		fmt.Sprintf("Run: -rounds %d -scale %g -settle %s; times and ratios are medians, and memory is the highest seen", b.rounds, b.scale, b.settle),
	}, err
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
