package cli

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
)

// count returns a text such as "1 job" or "2 jobs". It has no thousands separators, so scripts can read it.
func count[N int | int64](n N, noun string) string {
	return fmt.Sprintf("%d %s", n, english.PluralWord(int(n), noun, ""))
}

// roundedBytes is for sums and measurements, which seldom have a short exact form.
func roundedBytes(n int64) string {
	return threeDigits(float64(n), humanize.KByte, "B", "K", "M", "G", "T", "P", "E")
}

// roundedBinaryBytes is roundedBytes in powers of 1024.
func roundedBinaryBytes(n int64) string {
	return threeDigits(float64(n)/humanize.KiByte, humanize.KiByte, "Ki", "Mi", "Gi", "Ti", "Pi", "Ei")
}

// threeDigits writes a size with the units of a spec, which are not those that humanize.Bytes writes.
func threeDigits(size, step float64, units ...string) string {
	for size >= 999.5 {
		size /= step
		units = units[1:]
	}
	return fmt.Sprintf("%.3g%s", size, units[0])
}

// formatTime shows a time in the user's zone, and nil as "".
func formatTime(t *time.Time) string {
	if t == nil {
		return ""
	}
	return t.Local().Format(time.DateTime)
}

// optional shows nil as "".
func optional[T any](value *T) string {
	if value == nil {
		return ""
	}
	return fmt.Sprint(*value)
}

// unlessZero is for a field that is not worth a line when it is zero.
func unlessZero[T comparable](value T) any {
	var zero T
	if value == zero {
		return ""
	}
	return value
}

// shorten keeps one long text from widening a whole table.
func shorten(text string) string {
	const longest = 80
	runes := []rune(text)
	if len(runes) <= longest {
		return text
	}
	return string(runes[:longest-1]) + "…"
}

// firstFew joins the start of a list, and counts the rest.
func firstFew(texts []string, separator string) string {
	const shown = 5
	if len(texts) <= shown {
		return strings.Join(texts, separator)
	}
	return fmt.Sprintf("%s%sand %d more", strings.Join(texts[:shown], separator), separator, len(texts)-shown)
}

// firstIDs shortens a list such as "1,3-4,9".
func firstIDs(ids string) string {
	const shown = 6
	ranges := strings.SplitN(ids, ",", shown+1)
	if len(ranges) <= shown {
		return ids
	}
	return strings.Join(ranges[:shown], ",") + ",…"
}

// describeIDs returns a text such as "1-3,7".
func describeIDs(ids []int64) string {
	var set idset.Set
	for _, id := range slices.Sorted(slices.Values(ids)) {
		set = set.Append(batch.IDRange{First: id, Last: id})
	}
	return set.String()
}

// describeAttributes leaves out the name, which is shown beside them.
func describeAttributes(attributes map[string]string) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(attributes)) {
		if name != "name" {
			pairs = append(pairs, name+"="+attributes[name])
		}
	}
	return strings.Join(pairs, " ")
}
