// Package query says which batches or jobs a search selects. Every front's way of searching becomes
// a Filter, which package db translates to SQL in one place.
//
// Start at Filter, and then see Jobs and Batches.
package query

import (
	"slices"

	"example.com/sheaf/batch"
)

// Filter selects the batches or jobs that meet all its terms.
type Filter []Term

// Term holds if any of its conditions does or, with Not, if none does.
type Term struct {
	Any []Condition
	Not bool
}

// Condition compares one field with a value. It does not hold where the field has no value.
type Condition struct {
	Field Field
	Op    Op
	// Key names the attribute, for FieldAttribute.
	Key string
	// Text is the value for a field of text. It must be UTF-8.
	Text string
	// Number is the value for a numeric field. It must be finite.
	Number float64
}

// Field is something that a batch or a job can be selected by. Times and durations are numbers of
// milliseconds.
type Field int

const (
	// FieldID and the fields down to FieldText are for both batches and jobs.
	FieldID Field = iota
	// FieldStart is when a batch was created, or when any attempt of a job began.
	FieldStart
	FieldEnd
	FieldDuration
	FieldCost
	// FieldAttribute is the value of one attribute. The name is the attribute "name".
	FieldAttribute
	// FieldLabel is the key or the value of any attribute, "name" included. It takes OpEqual and OpContains.
	FieldLabel
	// FieldText is like FieldLabel with OpContains, but the key "name" itself does not count.
	FieldText

	// FieldUser and the fields down to FieldCancelRequested are for batches.
	FieldUser
	FieldProject
	// FieldNUnended, FieldNFailed and FieldNUnsuccessful are counts of jobs.
	FieldNUnended
	FieldNFailed
	FieldNUnsuccessful
	// FieldCancelRequested is 0 or 1.
	FieldCancelRequested

	// FieldState and the fields below it are for jobs. It takes OpEqual and a batch.JobState.
	FieldState
	FieldPool
	FieldExitCode
	FieldNAttempts
)

// Op is a comparison.
type Op int

// OpContains and OpLacks are only for text, and the four that compare by order only for numbers.
const (
	OpEqual Op = iota
	OpNotEqual
	OpLess
	OpAtMost
	OpGreater
	OpAtLeast
	OpContains
	OpLacks
	OpExists
)

// AnyOf returns the term that holds if one of the conditions does. With none, it never holds.
func AnyOf(conditions ...Condition) Term { return Term{Any: conditions} }

// Not returns the term that holds where the given one does not.
func Not(term Term) Term { return Term{Any: term.Any, Not: !term.Not} }

// InStates returns the term that holds for a job in one of the states.
func InStates(states ...batch.JobState) Term {
	var term Term
	for _, state := range states {
		term.Any = append(term.Any, Condition{Field: FieldState, Text: string(state)})
	}
	return term
}

// OwnedBy returns the term that holds for a user's batches.
func OwnedBy(user string) Term { return AnyOf(Condition{Field: FieldUser, Text: user}) }

// CutStates takes out the first term that only lists job states, so that an index can serve it.
// If there is no such term, states is nil and rest is the whole filter.
func (f Filter) CutStates() (states []batch.JobState, rest Filter) {
	i := slices.IndexFunc(f, func(term Term) bool { return term.listsValuesOf(FieldState) })
	if i < 0 {
		return nil, f
	}
	for _, condition := range f[i].Any {
		states = append(states, batch.JobState(condition.Text))
	}
	return states, slices.Concat(f[:i], f[i+1:])
}

// CutUser takes out the first term that only names one user, so that an index can serve it.
// If there is no such term, user is "" and rest is the whole filter.
func (f Filter) CutUser() (user string, rest Filter) {
	i := slices.IndexFunc(f, func(term Term) bool {
		return term.listsValuesOf(FieldUser) && len(term.Any) == 1 && term.Any[0].Text != ""
	})
	if i < 0 {
		return "", f
	}
	return f[i].Any[0].Text, slices.Concat(f[:i], f[i+1:])
}

// listsValuesOf reports whether all that the term says is that a field has one of some values.
func (t Term) listsValuesOf(field Field) bool {
	isOther := func(c Condition) bool { return c.Field != field || c.Op != OpEqual }
	return !t.Not && len(t.Any) > 0 && !slices.ContainsFunc(t.Any, isOther)
}
