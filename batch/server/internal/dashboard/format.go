package dashboard

import (
	"cmp"
	"fmt"
	"html/template"
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/units"
)

var functions = template.FuncMap{
	"static":    func(name string) string { return "/ui/static/" + staticVersion() + "/" + name },
	"count":     func(n any) string { return count(reflect.Indirect(reflect.ValueOf(n)).Int()) },
	"plural":    func(n any, noun string) string { return plural(reflect.ValueOf(n).Int(), noun) },
	"words":     func(text any) string { return words(fmt.Sprint(text)) },
	"lower":     func(text any) string { return strings.ToLower(fmt.Sprint(text)) },
	"seconds":   func(s float64) string { return duration(time.Duration(s * float64(time.Second))) },
	"millis":    func(ms *int64) string { return duration(time.Duration(*ms) * time.Millisecond) },
	"share":     func(part, whole int64) string { return percent(float64(part), float64(max(1, whole))) },
	"list":      func(items ...any) []any { return items },
	"jobStates": func() []batch.JobState { return batch.JobStates },
	"states":    func() []batch.State { return batch.States },
	"in":        func(c batch.Counts, s batch.JobState) int64 { return *c.Of(s) },
	"ended":     ended,
	"cores":     cores,
	"bytes":     size,
	"money":     money,
	"ago":       ago,
	"took":      took,
	"cut":       cut,
	"sentence":  sentence,
	"segments":  segments,
	"percent":   percent,
	"batchPath": batchPath,
	"jobPath":   jobPath,
	"jobIDs":    jobIDs,
}

func batchPath(id int64) string { return fmt.Sprint("/ui/batches/", id) }

func jobPath(batchID, jobID int64) string { return fmt.Sprint(batchPath(batchID), "/jobs/", jobID) }

func batchTitle(b batch.Batch) string { return cmp.Or(b.Name, fmt.Sprint("Batch ", b.ID)) }

func jobTitle(j batch.Job) string { return cmp.Or(j.Name, fmt.Sprint("Job ", j.JobID)) }

func jobIDs(set string) string {
	if strings.ContainsAny(set, ",-") {
		return "jobs " + cut(60, set)
	}
	return "job " + set
}

func count(n int64) string {
	digits := strconv.FormatInt(n, 10)
	for at := len(digits) - 3; at > 0 && n > 0; at -= 3 {
		digits = digits[:at] + "," + digits[at:]
	}
	return digits
}

func plural(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return count(n) + " " + noun
}

func cores(mcpu int64) string {
	return count(mcpu/1000) + strings.TrimPrefix(units.FormatCores(mcpu%1000), "0")
}

// size is exact where that is short, as a spec's sizes are, and otherwise rounded.
func size(bytes int64) string {
	exact := units.FormatBytes(bytes)
	unit := strings.TrimLeft(exact, "0123456789.")
	if number := strings.TrimSuffix(exact, unit); len(number) <= 4 && bytes >= 1e6 || bytes < 1000 {
		return number + " " + strings.TrimSuffix(unit, "B") + "B"
	}
	if bytes%1024 == 0 && bytes%1000 != 0 { // memory, which is shown beside limits in such units
		power := int(math.Log2(float64(bytes))) / 10
		return fmt.Sprintf("%.1f %ciB", float64(bytes)/math.Pow(1024, float64(power)), " KMGTPE"[power])
	}
	power := min(6, int(math.Log10(float64(bytes)))/3)
	return fmt.Sprintf("%.1f %cB", float64(bytes)/math.Pow(1000, float64(power)), " KMGTPE"[power])
}

// money has no symbol, because prices are in whatever the operator counts in.
func money(amount float64) string {
	if amount > 0 && amount < 0.005 {
		return "<0.01"
	}
	cents := int64(math.Round(min(amount, 1e15) * 100))
	return fmt.Sprintf("%s.%02d", count(cents/100), cents%100)
}

func duration(d time.Duration) string {
	switch s := int64(d.Seconds()); {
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

// took is the time from a start to an end or, without one, until now.
func took(start time.Time, end *time.Time) string {
	return duration(cmp.Or(end, new(time.Now())).Sub(start))
}

func ago(t time.Time) string {
	if time.Since(t) < 10*time.Second {
		return "just now"
	}
	return strings.Join(strings.Fields(took(t, nil))[:2], " ") + " ago"
}

func cut(most int, text string) string {
	if short := fmt.Sprintf("%.*s", most, text); len(short) < len(text) {
		return short + "…"
	}
	return text
}

func capitalised(text string) string {
	first, n := utf8.DecodeRuneInString(text)
	if n == 0 {
		return ""
	}
	return string(unicode.ToUpper(first)) + text[n:]
}

// words turns "out_of_memory" into "Out of memory".
func words(code string) string { return capitalised(strings.ReplaceAll(code, "_", " ")) }

// sentence dresses a message of the service, which starts small and has no full stop.
func sentence(text string) string {
	if text == "" || strings.HasSuffix(text, ".") || strings.HasSuffix(text, "?") {
		return capitalised(text)
	}
	return capitalised(text) + "."
}

func ended(c batch.Counts) int64 { return c.Success + c.Failed + c.Error + c.Cancelled }

func percent(part, whole float64) string {
	if part >= whole {
		return "100%"
	}
	return fmt.Sprintf("%.2f%%", 100*part/whole)
}

// segment is one state's part of a bar.
type segment struct {
	State        batch.JobState
	N            int64
	Start, Width string
}

// segments fills a bar from the left with what has ended. A state that has any job is wide enough to see.
func segments(c batch.Counts) (all []segment) {
	order := []batch.JobState{batch.Success, batch.Failed, batch.Errored, batch.Cancelled, batch.Running, batch.Ready, batch.Pending}
	weight := func(n int64) float64 { return max(float64(n), float64(min(n, 1)*c.Total())/60) }
	var whole, at float64
	for _, state := range order {
		whole += weight(*c.Of(state))
	}
	for _, state := range order {
		if n := *c.Of(state); n > 0 {
			all = append(all, segment{state, n, percent(at, whole), percent(weight(n), whole)})
			at += weight(n)
		}
	}
	return all
}
