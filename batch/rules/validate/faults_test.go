package validate_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/validate"
)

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

func TestAFaultHidesThoseInsideIt(t *testing.T) {
	var faults validate.Faults
	for _, pointer := range []string{"/1", "/1", "/1/command", "/10"} {
		faults.Addf(pointer, "bad")
	}
	wantFaults(t, &faults, "/1", "/10")
}

func TestFaultsPastTheLimitAreCounted(t *testing.T) {
	var part, all validate.Faults
	for i := range 70 {
		part.Addf(fmt.Sprint("/", i), "bad")
	}
	all.Merge("/a", &part)
	all.Merge("/b", &part)
	all.Addf("/c", "bad")
	e, _ := errors.AsType[*batch.Error](all.Err())
	if len(e.Faults) != batch.MaxFaults || e.TotalFaults != 141 || e.Faults[99].Pointer != "/b/29" || e.Detail != "/a/0: bad (and 140 more)" {
		t.Errorf("got %d of %d faults: %v", len(e.Faults), e.TotalFaults, e)
	}
}

func TestForbiddenOnlyIfNothingElseIsWrong(t *testing.T) {
	var faults validate.Faults
	for _, step := range []struct {
		add  func(string, string, ...any)
		at   string
		want batch.Code
	}{{faults.Forbidf, "/a", batch.CodeForbidden}, {faults.Addf, "/b", batch.CodeInvalid}, {faults.Forbidf, "/b", batch.CodeInvalid}} {
		step.add(step.at, "no")
		if got := batch.CodeOf(faults.Err()); got != step.want {
			t.Errorf("with %d faults the code is %s, want %s", faults.Len(), got, step.want)
		}
	}
}
