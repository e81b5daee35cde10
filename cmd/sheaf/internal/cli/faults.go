package cli

import (
	"errors"
	"fmt"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/client"
	"example.com/sheaf/batch/jobfile"
)

// noJob is the client.Fault.Job of a fault that is not about one of a submission's jobs.
const noJob = -1

// addFaults adds the faults that err lists, or else err itself, as those of a job.
func addFaults(to *client.Error, job int, err error) {
	faults := []batch.Fault{{Detail: err.Error()}}
	total := 1
	if listed, ok := errors.AsType[*batch.Error](err); ok && len(listed.Faults) > 0 {
		faults = listed.Faults
		total = listed.TotalFaults
	}
	room := batch.MaxFaults - len(to.Faults)
	for _, f := range faults[:min(len(faults), room)] {
		to.Faults = append(to.Faults, client.Fault{Job: job, Pointer: f.Pointer, Detail: f.Detail})
	}
	to.TotalFaults += total
}

// faultsOf returns err as a refusal whose faults belong to no job.
func faultsOf(err error) *client.Error {
	refusal := &client.Error{}
	addFaults(refusal, noJob, err)
	return refusal
}

// faultLines returns the one fault of a refusal, or else their number and an indented line for each.
func faultLines(refusal *client.Error, describe func(client.Fault) string) []string {
	if refusal.TotalFaults <= 1 {
		return []string{describe(refusal.Faults[0])}
	}
	lines := []string{count(refusal.TotalFaults, "fault") + ":"}
	for _, fault := range refusal.Faults {
		lines = append(lines, "  "+describe(fault))
	}
	if more := refusal.TotalFaults - len(refusal.Faults); more > 0 {
		lines = append(lines, fmt.Sprintf("  and %d more", more))
	}
	return lines
}

// listFaults returns the faults of a refusal as one error.
func listFaults(refusal *client.Error, describe func(client.Fault) string) error {
	lines := faultLines(refusal, func(f client.Fault) string { return clean(describe(f)) })
	return errors.New(strings.Join(lines, "\n"))
}

// inFile puts a file's name and line before an error of package jobfile.
func inFile(name string, err error) error {
	if errs, ok := errors.AsType[jobfile.LineErrors](err); ok && len(errs) > 1 {
		lines := []string{count(len(errs), "fault") + ":"}
		for _, e := range errs {
			lines = append(lines, inFile(name, e).Error())
		}
		return errors.New(strings.Join(lines, "\n  "))
	}
	if e, ok := errors.AsType[*batch.Error](err); ok && e.Line > 0 {
		return fmt.Errorf("%s:%d: %w", clean(name), e.Line, err)
	}
	return err
}
