package hailapi

import (
	"net/http"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/query"
)

// language is one of Hail's two query languages.
type language struct {
	// split divides a query into its terms, and term parses one of them.
	split func(text string) []string
	term  func(text string, v vocabulary) (query.Term, error)
}

var (
	version1 = language{strings.Fields, termV1}
	version2 = language{func(text string) []string { return strings.Split(text, "\n") }, termV2}
)

func (lang language) parse(text string, v vocabulary) (filter query.Filter, err error) {
	const maxTerms = 100
	if !utf8.ValidString(text) {
		return nil, badQuery("the query is not UTF-8")
	}
	for _, part := range lang.split(text) {
		part = strings.TrimSpace(part)
		if part == "" {
			continue
		}
		term, err := lang.term(part, v)
		if err != nil {
			return nil, err
		}
		filter = append(filter, term)
		if len(filter) > maxTerms {
			return nil, badQuery("the query has more than the limit of %d terms", maxTerms)
		}
	}
	return filter, nil
}

func badQuery(format string, args ...any) error {
	return errorf(http.StatusBadRequest, format, args...)
}

// termV1 parses a term of version 1: KEY=VALUE, has:KEY, user:NAME, billing_project:NAME or a state.
// One ! before it negates it.
func termV1(text string, v vocabulary) (query.Term, error) {
	rest, negated := strings.CutPrefix(text, "!")
	if negated && !strings.HasPrefix(rest, "!") {
		term, err := termV1(rest, v)
		return query.Not(term), err
	}
	key, value, hasEquals := strings.Cut(text, "=")
	if hasEquals && key == "job_id" && v.ofJobs() {
		return numberTerm(query.FieldID, query.OpEqual, value)
	}
	if hasEquals {
		return query.AnyOf(query.Condition{Field: query.FieldAttribute, Key: key, Text: value}), nil
	}
	key, value, hasColon := strings.Cut(text, ":")
	if field, ok := v.names[key]; ok && hasColon && !v.ofJobs() {
		return query.AnyOf(query.Condition{Field: field, Text: value}), nil
	}
	if hasColon && key == "has" {
		return query.AnyOf(query.Condition{Field: query.FieldAttribute, Op: query.OpExists, Key: value}), nil
	}
	if term, ok := v.states[text]; ok {
		return term, nil
	}
	return never, badQuery("Invalid search term: %s", batch.Quote(text))
}

// operators are looked for in this order, so that ">=" is not taken for ">" or "=".
var operators = []struct {
	symbol string
	op     query.Op
}{
	{">=", query.OpAtLeast}, {"<=", query.OpAtMost}, {">", query.OpGreater}, {"<", query.OpLess},
	{"!~", query.OpLacks}, {"=~", query.OpContains},
	{"!=", query.OpNotEqual}, {"==", query.OpEqual}, {"=", query.OpEqual},
}

func isWord(text string) bool { return text != "" && !strings.ContainsFunc(text, unicode.IsSpace) }

// termV2 parses a term of version 2: a comparison, an exact word in quotes, or a part of a word.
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
		allowed := v.operatorsOf(left)
		if !slices.Contains(allowed, o.symbol) {
			return never, badQuery("unexpected operator %q in term %s, expected one of %s",
				o.symbol, batch.Quote(text), strings.Join(allowed, " "))
		}
		return v.comparison(left, o.op, right)
	}
	if !isWord(text) || text[0] == '"' {
		return never, unreadable
	}
	return v.wordTerm(query.OpContains, text), nil
}

// operatorsOf returns the operators that may follow a left side.
func (v vocabulary) operatorsOf(left string) []string {
	equality := []string{"=", "==", "!="}
	if _, ok := v.numbers[left]; ok {
		return append(equality, "<", "<=", ">", ">=")
	}
	if _, ok := v.names[left]; (ok && !v.ofJobs()) || left == "state" {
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
		return v.instanceTerm(op, right), nil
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
