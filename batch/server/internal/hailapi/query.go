package hailapi

import (
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"example.com/sheaf/batch"
)

// language is one of Hail's two query languages.
type language struct {
	split func(query string) []string
	term  func(text string, v vocabulary) (batch.Term, error)
}

var (
	version1 = language{strings.Fields, termV1}
	version2 = language{func(query string) []string { return strings.Split(query, "\n") }, termV2}
)

func (lang language) parse(query string, v vocabulary) (filter batch.Filter, err error) {
	const mostTerms = 100
	if !utf8.ValidString(query) {
		return nil, badQuery("the query is not UTF-8")
	}
	for _, text := range lang.split(query) {
		text = strings.TrimSpace(text)
		if text == "" {
			continue
		}
		term, err := lang.term(text, v)
		if err != nil {
			return nil, err
		}
		filter = append(filter, term)
		if len(filter) > mostTerms {
			return nil, badQuery("the query has more than the limit of %d terms", mostTerms)
		}
	}
	return filter, nil
}

func badQuery(format string, args ...any) error {
	return refusef(http.StatusBadRequest, format, args...)
}

// vocabulary is what a query can say about batches, or about jobs.
type vocabulary struct {
	states map[string]batch.Term
	// numbers and names are the left sides that are not attributes.
	numbers, names map[string]batch.Field
	// worker is the instance of every job that has had an attempt. It is empty for batches.
	worker string
}

func is(either ...batch.Condition) batch.Term { return batch.Term{Any: either} }

func not(term batch.Term) batch.Term { return batch.Term{Any: term.Any, Not: !term.Not} }

func positive(field batch.Field) batch.Condition {
	return batch.Condition{Field: field, Op: batch.OpGreater}
}

func inState(states ...batch.JobState) (term batch.Term) {
	for _, state := range states {
		term.Any = append(term.Any, batch.Condition{Field: batch.FieldState, Text: string(state)})
	}
	return term
}

var never = is()

var batchVocabulary = vocabulary{
	states: map[string]batch.Term{
		"open": never, "closed": not(never),
		"running": is(positive(batch.FieldNUnended)), "complete": not(is(positive(batch.FieldNUnended))),
		"cancelled": is(positive(batch.FieldCancelRequested)),
		"failure":   is(positive(batch.FieldNFailed)), "success": not(is(positive(batch.FieldNUnsuccessful))),
	},
	numbers: map[string]batch.Field{
		"batch_id": batch.FieldID, "start_time": batch.FieldStart, "end_time": batch.FieldEnd, "duration": batch.FieldDuration, "cost": batch.FieldCost,
	},
	names: map[string]batch.Field{"user": batch.FieldUser, "billing_project": batch.FieldProject},
}

var jobStates = map[string]batch.Term{
	"pending": inState(batch.Pending), "ready": inState(batch.Ready), "creating": never, "running": inState(batch.Running),
	"cancelled": inState(batch.Cancelled), "error": inState(batch.Errored), "failed": inState(batch.Failed), "success": inState(batch.Success),
	"live": inState(batch.Ready, batch.Running), "bad": inState(batch.Errored, batch.Failed),
	"done": inState(batch.Cancelled, batch.Errored, batch.Failed, batch.Success),
}

func jobVocabulary(worker string) vocabulary {
	return vocabulary{
		states: jobStates, worker: worker,
		numbers: map[string]batch.Field{
			"job_id": batch.FieldID, "exit_code": batch.FieldExitCode,
			"start_time": batch.FieldStart, "end_time": batch.FieldEnd, "duration": batch.FieldDuration, "cost": batch.FieldCost,
		},
		names: map[string]batch.Field{"instance_collection": batch.FieldPool},
	}
}

func (v vocabulary) ofJobs() bool { return v.worker != "" }

func termV1(text string, v vocabulary) (batch.Term, error) {
	if rest, negated := strings.CutPrefix(text, "!"); negated && !strings.HasPrefix(rest, "!") {
		term, err := termV1(rest, v)
		return not(term), err
	}
	if key, value, ok := strings.Cut(text, "="); ok && key == "job_id" && v.ofJobs() {
		return numberTerm(batch.FieldID, batch.OpEqual, value)
	} else if ok {
		return is(batch.Condition{Field: batch.FieldAttribute, Key: key, Text: value}), nil
	}
	key, value, hasColon := strings.Cut(text, ":")
	if field, ok := v.names[key]; ok && hasColon && !v.ofJobs() {
		return is(batch.Condition{Field: field, Text: value}), nil
	} else if key == "has" && hasColon {
		return is(batch.Condition{Field: batch.FieldAttribute, Op: batch.OpExists, Key: value}), nil
	}
	if term, ok := v.states[text]; ok {
		return term, nil
	}
	return never, badQuery("Invalid search term: %s", batch.Quote(text))
}

// operators is in the order in which they are looked for.
var operators = []struct {
	symbol string
	op     batch.Op
}{
	{">=", batch.OpAtLeast}, {"<=", batch.OpAtMost}, {">", batch.OpGreater}, {"<", batch.OpLess},
	{"!~", batch.OpLacks}, {"=~", batch.OpContains}, {"!=", batch.OpNotEqual}, {"==", batch.OpEqual}, {"=", batch.OpEqual},
}

func isWord(text string) bool { return text != "" && !strings.ContainsFunc(text, unicode.IsSpace) }

func termV2(text string, v vocabulary) (batch.Term, error) {
	if len(text) > 2 && text[0] == '"' && text[len(text)-1] == '"' {
		return v.wordTerm(batch.OpEqual, text[1:len(text)-1]), nil
	}
	unreadable := badQuery("could not parse term %s", batch.Quote(text))
	for _, o := range operators {
		left, right, found := strings.Cut(text, o.symbol)
		if !found {
			continue
		}
		left, right = strings.TrimSpace(left), strings.TrimSpace(right)
		if !isWord(left) || !isWord(right) || strings.Contains(right, o.symbol) {
			return never, unreadable
		}
		if allowed := v.operatorsOf(left); !slices.Contains(allowed, o.symbol) {
			return never, badQuery("unexpected operator %q in term %s, expected one of %s", o.symbol, batch.Quote(text), strings.Join(allowed, " "))
		}
		return v.comparison(left, o.op, right)
	}
	if !isWord(text) || text[0] == '"' {
		return never, unreadable
	}
	return v.wordTerm(batch.OpContains, text), nil
}

func (v vocabulary) operatorsOf(left string) []string {
	equality := []string{"=", "==", "!="}
	if _, ok := v.numbers[left]; ok {
		return append(equality, "<", "<=", ">", ">=")
	}
	if _, ok := v.names[left]; ok && !v.ofJobs() || left == "state" {
		return equality
	}
	return append(equality, "=~", "!~")
}

func (v vocabulary) comparison(left string, op batch.Op, right string) (batch.Term, error) {
	if field, ok := v.numbers[left]; ok {
		return numberTerm(field, op, right)
	}
	if field, ok := v.names[left]; ok {
		return is(batch.Condition{Field: field, Op: op, Text: right}), nil
	}
	switch {
	case left == "instance" && v.ofJobs():
		return is(v.onWorker(op, right)...), nil
	case left != "state":
		return is(batch.Condition{Field: batch.FieldAttribute, Key: left, Op: op, Text: right}), nil
	}
	term, ok := v.states[right]
	if !ok {
		return never, badQuery("unknown state %s", batch.Quote(right))
	}
	if op == batch.OpNotEqual {
		term = not(term)
	}
	return term, nil
}

// onWorker returns the condition, if any job can meet it, that a job ran on an instance whose name compares so.
func (v vocabulary) onWorker(op batch.Op, text string) []batch.Condition {
	equal, contains := v.worker == text, strings.Contains(v.worker, text)
	holds := map[batch.Op]bool{batch.OpEqual: equal, batch.OpNotEqual: !equal, batch.OpContains: contains, batch.OpLacks: !contains}
	if !v.ofJobs() || !holds[op] {
		return nil
	}
	return []batch.Condition{positive(batch.FieldNAttempts)}
}

func (v vocabulary) wordTerm(op batch.Op, word string) batch.Term {
	return is(append(v.onWorker(op, word), batch.Condition{Field: batch.FieldLabel, Op: op, Text: word})...)
}

var timeLayouts = []string{"2006-01-02T15:04:05Z07:00", "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07", "2006-01-02T15:04Z07:00"}

func numberTerm(field batch.Field, op batch.Op, text string) (batch.Term, error) {
	compare := func(n float64) (batch.Term, error) { return is(batch.Condition{Field: field, Op: op, Number: n}), nil }
	want := "int"
	switch field {
	case batch.FieldStart, batch.FieldEnd:
		want = "date"
		for _, layout := range timeLayouts {
			if t, err := time.Parse(layout, text); err == nil {
				return compare(float64(t.UnixMilli()))
			}
		}
	case batch.FieldCost, batch.FieldDuration:
		want = "float"
		digits, scale := strings.TrimPrefix(text, "$"), 1.0
		if field == batch.FieldDuration {
			digits, scale = text, 1000
		}
		if n, err := strconv.ParseFloat(digits, 64); err == nil && math.Abs(n) < 1e100 {
			return compare(n * scale)
		}
	default:
		if field == batch.FieldExitCode && strings.EqualFold(text, "NULL") {
			if op != batch.OpEqual && op != batch.OpNotEqual {
				return never, badQuery("unexpected operator: exit_code and NULL take only = and !=")
			}
			return batch.Term{Any: []batch.Condition{{Field: field, Op: batch.OpExists}}, Not: op == batch.OpEqual}, nil
		}
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			return compare(float64(n))
		}
	}
	return never, badQuery("expected %s, but found %s", want, batch.Quote(text))
}
