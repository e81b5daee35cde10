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
	"example.com/sheaf/batch/rules/query"
)

// language is one of Hail's two query languages.
type language struct {
	split func(text string) []string
	term  func(text string, v vocabulary) (query.Term, error)
}

var (
	version1 = language{strings.Fields, termV1}
	version2 = language{func(text string) []string { return strings.Split(text, "\n") }, termV2}
)

func (lang language) parse(text string, v vocabulary) (filter query.Filter, err error) {
	const mostTerms = 100
	if !utf8.ValidString(text) {
		return nil, badQuery("the query is not UTF-8")
	}
	for _, text := range lang.split(text) {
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
	states map[string]query.Term
	// numbers and names are the left sides that are not attributes.
	numbers, names map[string]query.Field
	// worker is the instance of every job that has had an attempt. It is empty for batches.
	worker string
}

func positive(field query.Field) query.Condition {
	return query.Condition{Field: field, Op: query.OpGreater}
}

var never = query.AnyOf()

var batchVocabulary = vocabulary{
	states: map[string]query.Term{
		"open": never, "closed": query.Not(never),
		"running": query.AnyOf(positive(query.FieldNUnended)), "complete": query.Not(query.AnyOf(positive(query.FieldNUnended))),
		"cancelled": query.AnyOf(positive(query.FieldCancelRequested)),
		"failure":   query.AnyOf(positive(query.FieldNFailed)), "success": query.Not(query.AnyOf(positive(query.FieldNUnsuccessful))),
	},
	numbers: map[string]query.Field{
		"batch_id": query.FieldID, "start_time": query.FieldStart, "end_time": query.FieldEnd, "duration": query.FieldDuration, "cost": query.FieldCost,
	},
	names: map[string]query.Field{"user": query.FieldUser, "billing_project": query.FieldProject},
}

var jobStates = map[string]query.Term{
	"pending": query.InStates(batch.Pending), "ready": query.InStates(batch.Ready), "creating": never, "running": query.InStates(batch.Running),
	"cancelled": query.InStates(batch.Cancelled), "error": query.InStates(batch.Errored), "failed": query.InStates(batch.Failed), "success": query.InStates(batch.Success),
	"live": query.InStates(batch.Ready, batch.Running), "bad": query.InStates(batch.Errored, batch.Failed),
	"done": query.InStates(batch.Cancelled, batch.Errored, batch.Failed, batch.Success),
}

func jobVocabulary(worker string) vocabulary {
	return vocabulary{
		states: jobStates, worker: worker,
		numbers: map[string]query.Field{
			"job_id": query.FieldID, "exit_code": query.FieldExitCode,
			"start_time": query.FieldStart, "end_time": query.FieldEnd, "duration": query.FieldDuration, "cost": query.FieldCost,
		},
		names: map[string]query.Field{"instance_collection": query.FieldPool},
	}
}

func (v vocabulary) ofJobs() bool { return v.worker != "" }

func termV1(text string, v vocabulary) (query.Term, error) {
	if rest, negated := strings.CutPrefix(text, "!"); negated && !strings.HasPrefix(rest, "!") {
		term, err := termV1(rest, v)
		return query.Not(term), err
	}
	if key, value, ok := strings.Cut(text, "="); ok && key == "job_id" && v.ofJobs() {
		return numberTerm(query.FieldID, query.OpEqual, value)
	} else if ok {
		return query.AnyOf(query.Condition{Field: query.FieldAttribute, Key: key, Text: value}), nil
	}
	key, value, hasColon := strings.Cut(text, ":")
	if field, ok := v.names[key]; ok && hasColon && !v.ofJobs() {
		return query.AnyOf(query.Condition{Field: field, Text: value}), nil
	} else if key == "has" && hasColon {
		return query.AnyOf(query.Condition{Field: query.FieldAttribute, Op: query.OpExists, Key: value}), nil
	}
	if term, ok := v.states[text]; ok {
		return term, nil
	}
	return never, badQuery("Invalid search term: %s", batch.Quote(text))
}

// operators is in the order in which they are looked for.
var operators = []struct {
	symbol string
	op     query.Op
}{
	{">=", query.OpAtLeast}, {"<=", query.OpAtMost}, {">", query.OpGreater}, {"<", query.OpLess},
	{"!~", query.OpLacks}, {"=~", query.OpContains}, {"!=", query.OpNotEqual}, {"==", query.OpEqual}, {"=", query.OpEqual},
}

func isWord(text string) bool { return text != "" && !strings.ContainsFunc(text, unicode.IsSpace) }

func termV2(text string, v vocabulary) (query.Term, error) {
	if len(text) > 2 && text[0] == '"' && text[len(text)-1] == '"' {
		return v.wordTerm(query.OpEqual, text[1:len(text)-1]), nil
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
	return v.wordTerm(query.OpContains, text), nil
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

func (v vocabulary) comparison(left string, op query.Op, right string) (query.Term, error) {
	if field, ok := v.numbers[left]; ok {
		return numberTerm(field, op, right)
	}
	if field, ok := v.names[left]; ok {
		return query.AnyOf(query.Condition{Field: field, Op: op, Text: right}), nil
	}
	switch {
	case left == "instance" && v.ofJobs():
		return query.AnyOf(v.onWorker(op, right)...), nil
	case left != "state":
		return query.AnyOf(query.Condition{Field: query.FieldAttribute, Key: left, Op: op, Text: right}), nil
	}
	term, ok := v.states[right]
	if !ok {
		return never, badQuery("unknown state %s", batch.Quote(right))
	}
	if op == query.OpNotEqual {
		term = query.Not(term)
	}
	return term, nil
}

// onWorker returns the condition, if any job can meet it, that a job ran on an instance whose name compares so.
func (v vocabulary) onWorker(op query.Op, text string) []query.Condition {
	equal, contains := v.worker == text, strings.Contains(v.worker, text)
	holds := map[query.Op]bool{query.OpEqual: equal, query.OpNotEqual: !equal, query.OpContains: contains, query.OpLacks: !contains}
	if !v.ofJobs() || !holds[op] {
		return nil
	}
	return []query.Condition{positive(query.FieldNAttempts)}
}

func (v vocabulary) wordTerm(op query.Op, word string) query.Term {
	return query.AnyOf(append(v.onWorker(op, word), query.Condition{Field: query.FieldLabel, Op: op, Text: word})...)
}

var timeLayouts = []string{"2006-01-02T15:04:05Z07:00", "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07", "2006-01-02T15:04Z07:00"}

func numberTerm(field query.Field, op query.Op, text string) (query.Term, error) {
	compare := func(n float64) (query.Term, error) {
		return query.AnyOf(query.Condition{Field: field, Op: op, Number: n}), nil
	}
	want := "int"
	switch field {
	case query.FieldStart, query.FieldEnd:
		want = "date"
		for _, layout := range timeLayouts {
			if t, err := time.Parse(layout, text); err == nil {
				return compare(float64(t.UnixMilli()))
			}
		}
	case query.FieldCost, query.FieldDuration:
		want = "float"
		digits, scale := strings.TrimPrefix(text, "$"), 1.0
		if field == query.FieldDuration {
			digits, scale = text, 1000
		}
		if n, err := strconv.ParseFloat(digits, 64); err == nil && math.Abs(n) < 1e100 {
			return compare(n * scale)
		}
	default:
		if field == query.FieldExitCode && strings.EqualFold(text, "NULL") {
			if op != query.OpEqual && op != query.OpNotEqual {
				return never, badQuery("unexpected operator: exit_code and NULL take only = and !=")
			}
			return query.Term{Any: []query.Condition{{Field: field, Op: query.OpExists}}, Not: op == query.OpEqual}, nil
		}
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			return compare(float64(n))
		}
	}
	return never, badQuery("expected %s, but found %s", want, batch.Quote(text))
}
