package dashboard

import (
	"cmp"
	"fmt"
	"html/template"
	"math"
	"reflect"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/units"
)

// templateFuncs are what the templates may call.
var templateFuncs = template.FuncMap{
	"static":    func(name string) string { return "/ui/static/" + staticVersion() + "/" + name },
	"count":     func(n any) string { return count(reflect.Indirect(reflect.ValueOf(n)).Int()) },
	"plural":    func(n any, noun string) string { return plural(reflect.ValueOf(n).Int(), noun) },
	"label":     func(text any) string { return fromSnakeCase(fmt.Sprint(text)) },
	"lower":     func(text any) string { return strings.ToLower(fmt.Sprint(text)) },
	"seconds":   func(s float64) string { return duration(time.Duration(s * float64(time.Second))) },
	"millis":    func(ms *int64) string { return duration(time.Duration(*ms) * time.Millisecond) },
	"share":     func(part, whole int64) string { return percent(float64(part), float64(max(1, whole))) },
	"list":      func(items ...any) []any { return items },
	"jobStates": func() []batch.JobState { return batch.JobStates },
	"states":    func() []batch.State { return batch.States },
	"countIn":   func(c batch.Counts, s batch.JobState) int64 { return *c.Of(s) },
	"ended":     ended,
	"cores":     cores,
	"bytes":     size,
	"money":     money,
	"ago":       ago,
	"took":      took,
	"truncate":  truncate,
	"sentence":  sentence,
	"segments":  segments,
	"percent":   percent,
	"batchPath": batchPath,
	"jobPath":   jobPath,
	"jobIDs":    jobIDs,
}

func batchTitle(b batch.Batch) string { return cmp.Or(b.Name, fmt.Sprint("Batch ", b.ID)) }

func jobTitle(j batch.Job) string { return cmp.Or(j.Name, fmt.Sprint("Job ", j.JobID)) }

// jobIDs names a set of ids such as "3" or "1-5,9".
func jobIDs(set string) string {
	if strings.ContainsAny(set, ",-") {
		return "jobs " + truncate(60, set)
	}
	return "job " + set
}

func count(n int64) string { return humanize.Comma(n) }

func plural(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return count(n) + " " + noun
}

func cores(mcpu int64) string {
	return count(mcpu/1000) + strings.TrimPrefix(units.FormatCores(mcpu%1000), "0")
}

// size formats a number of bytes. It is exact where that is short, as a spec's sizes are, and
// otherwise rounded.
func size(bytes int64) string {
	exact := units.FormatBytes(bytes)
	unit := strings.TrimLeft(exact, "0123456789.")
	number := strings.TrimSuffix(exact, unit)
	if bytes < 1000 || (bytes >= 1e6 && len(number) <= 4) {
		return number + " " + strings.TrimSuffix(unit, "B") + "B"
	}
	const prefixes = " KMGTPE"
	// A multiple of 1024 is most likely memory, which is shown beside limits in binary units.
	if bytes%1024 == 0 && bytes%1000 != 0 {
		power := int(math.Log2(float64(bytes))) / 10
		return fmt.Sprintf("%.1f %ciB", float64(bytes)/math.Pow(1024, float64(power)), prefixes[power])
	}
	power := min(6, int(math.Log10(float64(bytes)))/3)
	return fmt.Sprintf("%.1f %cB", float64(bytes)/math.Pow(1000, float64(power)), prefixes[power])
}

// money shows no currency, because prices are in whatever the operator counts in.
func money(amount float64) string {
	if amount > 0 && amount < 0.005 {
		return "<0.01"
	}
	cents := int64(math.Round(min(amount, 1e15) * 100))
	return fmt.Sprintf("%s.%02d", count(cents/100), cents%100)
}

func duration(d time.Duration) string {
	s := int64(d.Seconds())
	switch {
	case d < time.Second:
		return fmt.Sprintf("%d ms", max(0, d.Milliseconds()))
	case d < 10*time.Second:
		return fmt.Sprintf("%.1f s", d.Seconds())
	case d < time.Minute:
		return fmt.Sprintf("%d s", s)
	case d < time.Hour:
		return fmt.Sprintf("%d min %d s", s/60, s%60)
	case d < 48*time.Hour:
		return fmt.Sprintf("%d h %d min", s/3600, s/60%60)
	default:
		return fmt.Sprintf("%d d %d h", s/86400, s/3600%24)
	}
}

// took formats the time from a start to an end or, without one, until now.
func took(start time.Time, end *time.Time) string {
	return duration(cmp.Or(end, new(time.Now())).Sub(start))
}

// ago says how long ago something was, in the largest unit only.
func ago(t time.Time) string {
	if time.Since(t) < 10*time.Second {
		return "just now"
	}
	return strings.Join(strings.Fields(took(t, nil))[:2], " ") + " ago"
}

// truncate keeps the first few characters of a text, and marks it if there were more.
func truncate(length int, text string) string {
	short := fmt.Sprintf("%.*s", length, text)
	if len(short) < len(text) {
		return short + "…"
	}
	return text
}

func capitalise(text string) string {
	first, n := utf8.DecodeRuneInString(text)
	if n == 0 {
		return ""
	}
	return string(unicode.ToUpper(first)) + text[n:]
}

// fromSnakeCase turns "out_of_memory" into "Out of memory".
func fromSnakeCase(code string) string { return capitalise(strings.ReplaceAll(code, "_", " ")) }

// sentence gives a capital letter and a full stop to a message from app, which has neither.
func sentence(text string) string {
	if text == "" || strings.HasSuffix(text, ".") || strings.HasSuffix(text, "?") {
		return capitalise(text)
	}
	return capitalise(text) + "."
}

func percent(part, whole float64) string {
	if part >= whole {
		return "100%"
	}
	return fmt.Sprintf("%.2f%%", 100*part/whole)
}
