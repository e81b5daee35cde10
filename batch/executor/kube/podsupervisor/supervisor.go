// Package podsupervisor is the first process of a job's container, in a pod that has files to copy.
// That process is called the pod supervisor, to tell it from a service's supervisor. Start at Run.
//
// When a container's first process ends, the kernel kills all the others, even one that is halfway
// through an output. So the pod supervisor starts the command as its child, and outlives it for as long
// as package leftover says. It also reads the kernel's own count of kills for memory, because the
// container runtime hears of those through events that can be late or lost. And it enforces the
// timeout, because Kubernetes can stop only a whole pod, with the container that copies the outputs.
package podsupervisor

import (
	"errors"
	"flag"
	"time"

	"example.com/sheaf/batch/executor/transfer"
)

// Command is the command of sheaf that supervises.
const Command = "pod-supervise"

// EndedPath is a file that the pod supervisor makes once no process of the job is left, unless the
// container was asked to stop.
const EndedPath = OwnDir + "/state/ended"

// The exit codes that a shell would give.
const (
	ExitCannotRun = 126
	ExitNotFound  = 127
	ExitKilled    = 137
)

// Job is what the pod supervisor is told. It travels in arguments, to keep the job's environment clean.
type Job struct {
	Argv []string
	// Plan has the outputs, and no inputs.
	Plan transfer.Plan
	// Timeout, unless it is 0, is how long the command may run.
	Timeout time.Duration
	// Grace bounds the wait for leftover processes, and for those that have been told to stop.
	Grace time.Duration
	// SpareHome, unless it is "", replaces a HOME that cannot be written.
	SpareHome string
}

// Args returns the arguments that follow Command.
func (j Job) Args() []string {
	args := []string{"-timeout", j.Timeout.String(), "-grace", j.Grace.String(), "-spare-home", j.SpareHome}
	for _, part := range j.Plan.Args() {
		args = append(args, "-plan", part)
	}
	args = append(args, "--")
	return append(args, j.Argv...)
}

// ParseArgs is the inverse of Args.
func ParseArgs(args []string) (Job, error) {
	var job Job
	flags := flag.NewFlagSet(Command, flag.ContinueOnError)
	flags.DurationVar(&job.Timeout, "timeout", 0, "how long the command may run")
	flags.DurationVar(&job.Grace, "grace", 0, "how long to wait for leftover processes")
	flags.StringVar(&job.SpareHome, "spare-home", "", "the HOME to use if the image's cannot be written")
	var plan []string
	flags.Func("plan", "a part of the list of files that will be copied", func(part string) error {
		plan = append(plan, part)
		return nil
	})
	err := flags.Parse(args)
	if err != nil {
		return Job{}, err
	}
	job.Plan, err = transfer.ParsePlan(plan)
	if err != nil {
		return Job{}, err
	}
	job.Argv = flags.Args()
	if len(job.Argv) == 0 {
		return Job{}, errors.New("this command is for the pods that the server creates")
	}
	return job, nil
}
