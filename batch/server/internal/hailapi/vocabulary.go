package hailapi

import (
	"math"
	"strconv"
	"strings"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/query"
)

// vocabulary is what one of Hail's queries can say about batches, or about jobs.
type vocabulary struct {
	// states has the meaning of each word for a state.
	states map[string]query.Term
	// numbers and names are the fields that a term can compare. Any other left side is an attribute.
	numbers, names map[string]query.Field
	// worker is the name of the instance on which every attempt is said to run. It is empty for batches.
	worker string
}

func (v vocabulary) ofJobs() bool { return v.worker != "" }

// never is the term that nothing meets.
var never = query.AnyOf()

func positive(field query.Field) query.Term {
	return query.AnyOf(query.Condition{Field: field, Op: query.OpGreater, Number: 0})
}

var batchVocabulary = vocabulary{
	states: map[string]query.Term{
		"open":      never,
		"closed":    query.Not(never),
		"running":   positive(query.FieldNUnended),
		"complete":  query.Not(positive(query.FieldNUnended)),
		"cancelled": positive(query.FieldCancelRequested),
		"failure":   positive(query.FieldNFailed),
		"success":   query.Not(positive(query.FieldNUnsuccessful)),
	},
	numbers: map[string]query.Field{
		"batch_id":   query.FieldID,
		"start_time": query.FieldStart,
		"end_time":   query.FieldEnd,
		"duration":   query.FieldDuration,
		"cost":       query.FieldCost,
	},
	names: map[string]query.Field{"user": query.FieldUser, "billing_project": query.FieldProject},
}

var jobStates = map[string]query.Term{
	"pending":   query.InStates(batch.Pending),
	"ready":     query.InStates(batch.Ready),
	"creating":  never,
	"running":   query.InStates(batch.Running),
	"cancelled": query.InStates(batch.Cancelled),
	"error":     query.InStates(batch.Errored),
	"failed":    query.InStates(batch.Failed),
	"success":   query.InStates(batch.Success),
	"live":      query.InStates(batch.Ready, batch.Running),
	"bad":       query.InStates(batch.Errored, batch.Failed),
	"done":      query.InStates(batch.Cancelled, batch.Errored, batch.Failed, batch.Success),
}

func jobVocabulary(worker string) vocabulary {
	return vocabulary{
		states: jobStates,
		numbers: map[string]query.Field{
			"job_id":     query.FieldID,
			"exit_code":  query.FieldExitCode,
			"start_time": query.FieldStart,
			"end_time":   query.FieldEnd,
			"duration":   query.FieldDuration,
			"cost":       query.FieldCost,
		},
		names:  map[string]query.Field{"instance_collection": query.FieldPool},
		worker: worker,
	}
}

// instanceTerm compares the name of the instance that a job ran on. There is only one such name, so
// the term holds either for every job that has had an attempt or for none.
func (v vocabulary) instanceTerm(op query.Op, text string) query.Term {
	matches := map[query.Op]bool{
		query.OpEqual:    v.worker == text,
		query.OpNotEqual: v.worker != text,
		query.OpContains: strings.Contains(v.worker, text),
		query.OpLacks:    !strings.Contains(v.worker, text),
	}
	if v.ofJobs() && matches[op] {
		return positive(query.FieldNAttempts)
	}
	return never
}

// wordTerm looks for a word among the attributes, and in the name of a job's instance.
func (v vocabulary) wordTerm(op query.Op, word string) query.Term {
	inAttributes := query.Condition{Field: query.FieldLabel, Op: op, Text: word}
	return query.AnyOf(append(v.instanceTerm(op, word).Any, inAttributes)...)
}

// numberTerm compares a numeric field with a value as a query writes it.
func numberTerm(field query.Field, op query.Op, text string) (query.Term, error) {
	if field == query.FieldExitCode && strings.EqualFold(text, "NULL") {
		if op != query.OpEqual && op != query.OpNotEqual {
			return never, badQuery("unexpected operator: exit_code and NULL take only = and !=")
		}
		term := query.AnyOf(query.Condition{Field: field, Op: query.OpExists})
		term.Not = op == query.OpEqual
		return term, nil
	}
	n, kind, ok := parseNumber(field, text)
	if !ok {
		return never, badQuery("expected %s, but found %s", kind, batch.Quote(text))
	}
	return query.AnyOf(query.Condition{Field: field, Op: op, Number: n}), nil
}

var timeLayouts = []string{
	"2006-01-02T15:04:05Z07:00", "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07", "2006-01-02T15:04Z07:00",
}

// parseNumber returns a value in the field's unit. kind is Hail's word for the field's type.
func parseNumber(field query.Field, text string) (n float64, kind string, ok bool) {
	const maxFloat = 1e100 // also rules out infinity and NaN
	switch field {
	case query.FieldStart, query.FieldEnd:
		for _, layout := range timeLayouts {
			t, err := time.Parse(layout, text)
			if err == nil {
				return float64(t.UnixMilli()), "date", true
			}
		}
		return 0, "date", false
	case query.FieldCost:
		cost, err := strconv.ParseFloat(strings.TrimPrefix(text, "$"), 64)
		return cost, "float", err == nil && math.Abs(cost) < maxFloat
	case query.FieldDuration:
		seconds, err := strconv.ParseFloat(text, 64)
		return seconds * 1000, "float", err == nil && math.Abs(seconds) < maxFloat
	}
	whole, err := strconv.ParseInt(text, 10, 64)
	return float64(whole), "int", err == nil
}
