package sizing_test

import (
	"errors"
	"flag"
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/validate"
)

// A fixed seed makes a run repeatable. Search further with -rapid.seed=0 -rapid.checks=100000.
func init() {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
}

// wantFaults takes each fault, in order, as "pointer: part of the detail".
func wantFaults(t *testing.T, faults *validate.Faults, want ...string) {
	t.Helper()
	var got []batch.Fault
	if e, ok := errors.AsType[*batch.Error](faults.Err()); ok {
		got = e.Faults
	}
	ok := len(got) == len(want)
	for i := 0; ok && i < len(want); i++ {
		pointer, detail, _ := strings.Cut(want[i], ": ")
		ok = got[i].Pointer == pointer && strings.Contains(got[i].Detail, detail)
	}
	if !ok {
		t.Errorf("got the faults %q, want %q", got, want)
	}
}
