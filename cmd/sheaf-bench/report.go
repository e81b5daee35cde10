package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"example.com/sheaf/batch/executor/local"
)

// A row is a line of the table. Without a target it only reports.
type row struct {
	work string
	// format has a %s for each number.
	format string
	// numbers has the result first, and then the measurements that it came from.
	numbers []float64
	target  string
	met     bool
	// skipped says why nothing was measured.
	skipped string
}

func skippedRow(work, why string) row { return row{work: work, skipped: why} }

func (r row) result() float64 { return r.numbers[0] }

func newRow(work, format string, numbers ...float64) row {
	return row{work: work, format: format, numbers: numbers}
}

func (r row) withTarget(target string, met bool) row {
	r.target = target
	r.met = met
	return r
}

func (r row) atMost(ratio float64) row {
	return r.withTarget(fmt.Sprintf("%g× or less", ratio), r.result() <= ratio)
}

func (r row) atLeast(share float64) row {
	return r.withTarget(fmt.Sprintf("%.2f or more", share), r.result() >= share)
}

// ratioRow takes a value from each round for both sides. It gives the median of the rounds' ratios with their
// range, and then each side's own median. The first need not be the ratio of the last two.
func ratioRow(work, unit string, subject, reference []float64) row {
	ratios := make([]float64, len(subject))
	for i := range ratios {
		ratios[i] = subject[i] / reference[i]
	}
	return newRow(work, "%s× (%s to %s; %s "+unit+" against %s)",
		median(ratios), slices.Min(ratios), slices.Max(ratios), median(subject), median(reference))
}

// shareRow is ratioRow for rates, of which more is better.
func shareRow(work string, pairs []pair) row {
	r := ratioRow(work, "jobs/s", valuesOf(pairs, pair.subjectRate), valuesOf(pairs, pair.referenceRate))
	r.format = strings.Replace(r.format, "×", "", 1)
	return r
}

func memoryRow(work string, peakMiB float64) row {
	return newRow(work+", server's peak RSS", "%s MiB", peakMiB).withTarget("under 200 MiB", peakMiB < 200)
}

func (r row) String() string {
	if r.skipped != "" {
		return fmt.Sprintf("| %s | %s | | skipped |", r.work, r.skipped)
	}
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

func printHead(w io.Writer, environment []string) {
	for _, line := range environment {
		fmt.Fprintln(w, "-", line)
	}
	fmt.Fprint(w, "\n| Work | Measured | Target | Result |\n|---|---|---|---|\n")
}

func (b *bench) report(rows ...row) {
	for _, r := range rows {
		fmt.Fprintln(b.out, r)
	}
	b.rows = append(b.rows, rows...)
}

// formatNumber keeps three significant digits, and all of a whole number's.
func formatNumber(n float64) string {
	if n >= 99.95 || n == math.Trunc(n) {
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
	sandbox, err := b.describeSandbox()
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
		"Local jobs: " + sandbox,
		fmt.Sprintf("Run: -rounds %d -scale %g -settle %s; ratios are medians with their range, and memory is the peak",
			b.rounds, b.scale, b.settle),
	}, nil
}

// describeSandbox asks the executor, because jobs are much faster on a machine that cannot isolate them.
func (b *bench) describeSandbox() (string, error) {
	e, err := local.New(local.Config{Dir: filepath.Join(b.dir, "work")}, slog.New(slog.DiscardHandler))
	if err != nil {
		return "", err
	}
	lacks := strings.Join(e.Info().Caveats.Notes(), "; ")
	return cmp.Or(lacks, "in a sandbox, with a memory limit"), e.Close()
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
