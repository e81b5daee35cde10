package validate_test

import (
	"reflect"
	"slices"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/validate"
)

func TestACheckerPassesNothingOnTheStrengthOfTheSpecBefore(t *testing.T) {
	good := batch.Spec{Command: batch.Command{Shell: "true"}, Image: "ubuntu", Priority: 1}
	spoil := map[string]func(*batch.Spec){
		"Image":          func(s *batch.Spec) { s.Image = "a b" },
		"Array":          func(s *batch.Spec) { s.Array = &batch.Array{Count: new(int64(0))} },
		"GPU":            func(s *batch.Spec) { s.Resources.GPU = -1 },
		"Priority":       func(s *batch.Spec) { s.Priority = 101 },
		"Retry":          func(s *batch.Spec) { s.Retry = &batch.Retry{Attempts: new(0)} },
		"Secrets":        func(s *batch.Spec) { s.Secrets = []batch.Secret{{Name: "Bad"}} },
		"ServiceAccount": func(s *batch.Spec) { s.ServiceAccount = "Bad" },
		"Port":           func(s *batch.Spec) { s.Port = new(0) },
		"Service":        func(s *batch.Spec) { s.Name, s.Service = "a", &batch.Service{Instances: new(0)} },
		"Placement":      func(s *batch.Spec) { s.Placement = &batch.Placement{Tier: "Bad"} },
	}
	for _, field := range slices.Concat(reflect.VisibleFields(reflect.TypeFor[batch.Spec]()), reflect.VisibleFields(reflect.TypeFor[batch.Resources]())) {
		if field.Tag.Get("validate") == "-" || field.Name == "Resources" {
			continue
		}
		if spoil[field.Name] == nil {
			t.Fatalf("the validator sees %s, so Checker and this test must know of it", field.Name)
		}
		var checker validate.Checker
		bad := good
		spoil[field.Name](&bad)
		for i, spec := range []batch.Spec{good, bad, bad, good} {
			var faults validate.Faults
			if checker.Check(&spec, &faults); (faults.Len() > 0) != (i == 1 || i == 2) {
				t.Errorf("%s, spec %d: %v", field.Name, i, faults.Err())
			}
		}
	}
}
