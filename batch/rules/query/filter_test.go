package query

import (
	"reflect"
	"testing"

	"example.com/sheaf/batch"
)

func TestOnlyATermThatMustHoldIsCutOutForAnIndex(t *testing.T) {
	live := InStates(batch.Ready, batch.Running)
	label := Condition{Field: FieldLabel, Text: "x"}
	uncut := Filter{
		AnyOf(), Not(live), AnyOf(live.Any[0], label),
		Not(OwnedBy("ann")), OwnedBy(""), AnyOf(Condition{Field: FieldUser, Op: OpNotEqual, Text: "ann"}),
		AnyOf(OwnedBy("ann").Any[0], OwnedBy("bob").Any[0]),
	}
	if states, rest := uncut.CutStates(); states != nil || !reflect.DeepEqual(rest, uncut) {
		t.Errorf("CutStates() = %v, %v; want nothing cut", states, rest)
	}
	if user, rest := uncut.CutUser(); user != "" || !reflect.DeepEqual(rest, uncut) {
		t.Errorf("CutUser() = %q, %v; want nothing cut", user, rest)
	}

	states, rest := Filter{AnyOf(label), live, InStates(batch.Ready)}.CutStates()
	if !reflect.DeepEqual(states, []batch.JobState{batch.Ready, batch.Running}) ||
		!reflect.DeepEqual(rest, Filter{AnyOf(label), InStates(batch.Ready)}) {
		t.Errorf("CutStates() = %v, %v; want only the first list of states cut", states, rest)
	}
	user, rest := Filter{OwnedBy("ann"), OwnedBy("bob")}.CutUser()
	if user != "ann" || !reflect.DeepEqual(rest, Filter{OwnedBy("bob")}) {
		t.Errorf("CutUser() = %q, %v; want only the first user cut", user, rest)
	}
}
