package podsupervisor

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"example.com/sheaf/batch/executor/kube/termination"
	"example.com/sheaf/batch/executor/transfer"
)

func TestArgsThatLookLikeFlagsStayText(t *testing.T) {
	want := Job{
		Argv:    []string{"-grace", "--", ""},
		Plan:    transfer.Plan{Outputs: []transfer.Copy{{From: "--"}, {From: "-plan", Pattern: "*"}}, AlwaysCopy: true},
		Grace:   1500 * time.Millisecond,
		Timeout: time.Hour,
	}
	got, err := ParseArgs(want.Args())
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestLongReportFitsATerminationMessage(t *testing.T) {
	message := Report{ExitCode: 3, CutOff: "gzip " + strings.Repeat("<", 5000)}.encode()
	got, ok := ParseReport(string(message))
	if len(message) > termination.MaxBytes || !ok || got.ExitCode != 3 || !strings.HasPrefix(got.CutOff, "gzip <") {
		t.Errorf("got %+v from %d bytes", got, len(message))
	}
}
