package batch_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/units"
)

type reading struct {
	text string
	want int64
	// refusal is a part of the error, if there must be one.
	refusal string
}

func checkReadings(t *testing.T, read func(string) (int64, error), readings []reading) {
	t.Helper()
	for _, r := range readings {
		got, err := read(r.text)
		if r.refusal == "" && (err != nil || got != r.want) {
			t.Errorf("%q is %d, %v; want %d", r.text, got, err, r.want)
		}
		if r.refusal != "" && (err == nil || !strings.Contains(err.Error(), r.refusal)) {
			t.Errorf("%q is %d, %v; want an error with %q", r.text, got, err, r.refusal)
		}
	}
}

var cpuReadings = []reading{
	{"1", 1000, ""}, {"0.25", 250, ""}, {"250m", 250, ""}, {"250 m", 250, ""}, {".5", 500, ""}, {"+2", 2000, ""},
	{"2.01", 2010, ""}, {"0.0001", 1, ""}, {"0.5m", 1, ""}, {"1e1", 10000, ""}, {"25E-2", 250, ""}, {"010", 10000, ""},
	{"0", 0, "more than 0"}, {"0m", 0, "more than 0"}, {"1e99", 0, "than can be counted"},
	{"-1", 0, "not an amount"}, {"1.", 0, "not an amount"}, {"250M", 0, "not an amount"}, {"1/2", 0, "not an amount"},
	{"0x10", 0, "not an amount"}, {"NaN", 0, "not an amount"}, {"1e999999999", 0, "not an amount"}, {"", 0, "not an amount"},
}

func TestMillicores(t *testing.T) {
	read := func(text string) (int64, error) { return batch.Quantity(text).Millicores() }
	checkReadings(t, read, cpuReadings)
	// Floating point would lose one on some of these, the first being 1001.
	for n := range int64(16000) {
		checkReadings(t, read, []reading{{fmt.Sprint(n+1, "m"), n + 1, ""}, {units.FormatCores(n + 1), n + 1, ""}})
	}
}

var byteReadings = []reading{
	{"2Gi", 2 << 30, ""}, {"2GiB", 2 << 30, ""}, {"2 gib", 2 << 30, ""}, {" 2GI ", 2 << 30, ""}, {"2G", 2e9, ""},
	{"1K", 1e3, ""}, {"1M", 1e6, ""}, {"1mb", 1e6, ""}, {"1T", 1e12, ""}, {"1P", 1e15, ""},
	{"1Ki", 1 << 10, ""}, {"1mi", 1 << 20, ""}, {"1Ti", 1 << 40, ""}, {"8191Pi", 8191 << 50, ""},
	{"3.75Gi", 4026531840, ""}, {"0.1Ki", 103, ""}, {"4B", 4, ""}, {"0", 0, ""}, {"1048576", 1 << 20, ""}, {"1e9", 1e9, ""},
	{"1048575", 0, "has no unit"}, {"4", 0, `write "4Gi" or "4Mi"`}, {"512m", 0, `write "512M" or "512Mi"`},
	{"8192Pi", 0, "than can be counted"}, {"99999999Pi", 0, "than can be counted"},
	{"-1", 0, "not a size"}, {"NaN", 0, "not a size"}, {"1Ei", 0, "not a size"}, {"Gi", 0, "not a size"},
	{"2  Gi", 0, "not a size"}, {"1GBB", 0, "not a size"}, {"1,5G", 0, "not a size"},
}

func TestBytes(t *testing.T) {
	checkReadings(t, func(text string) (int64, error) { return batch.Quantity(text).Bytes() }, byteReadings)
}

var durationReadings = []reading{
	{"90", int64(90 * time.Second), ""}, {"0.5", int64(time.Second / 2), ""}, {"1e3", int64(1000 * time.Second), ""},
	{"2h", int64(2 * time.Hour), ""}, {"1h30m", int64(90 * time.Minute), ""}, {"5m", int64(5 * time.Minute), ""},
	{"7d", int64(7 * 24 * time.Hour), ""}, {"1.5d", int64(36 * time.Hour), ""},
	{"0", 0, "positive"}, {"0s", 0, "positive"}, {"-5", 0, "positive"}, {"-1h", 0, "positive"},
	{"1e30", 0, "positive"}, {"999999d", 0, "positive"}, {"1w", 0, `"7d"`}, {"soon", 0, `"soon"`},
}

func TestDuration(t *testing.T) {
	checkReadings(t, func(text string) (int64, error) {
		d, err := batch.Duration(text).Parse()
		return int64(d), err
	}, durationReadings)
}

func FuzzQuantity(f *testing.F) {
	for _, readings := range [][]reading{cpuReadings, byteReadings, durationReadings} {
		for _, r := range readings {
			f.Add(r.text)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		if n, err := batch.Quantity(text).Millicores(); err == nil {
			if again, err := batch.Quantity(units.FormatCores(n)).Millicores(); n <= 0 || again != n {
				t.Errorf("%q is %d millicores, which reads back as %d, %v", text, n, again, err)
			}
		}
		if n, err := batch.Quantity(text).Bytes(); err == nil {
			if again, err := batch.Quantity(units.FormatBytes(n)).Bytes(); n < 0 || again != n || err != nil {
				t.Errorf("%q is %d bytes, which reads back as %d, %v", text, n, again, err)
			}
		}
		if d, err := batch.Duration(text).Parse(); err == nil {
			if again, err := batch.Duration(d.String()).Parse(); d <= 0 || again != d {
				t.Errorf("%q is %v, which reads back as %v, %v", text, d, again, err)
			}
		}
	})
}
