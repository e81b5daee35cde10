package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"example.com/sheaf/batch/executor/kube/podfiles"
	"example.com/sheaf/batch/executor/kube/podsupervisor"
)

// podCommands are what runs inside a pod.
func podCommands() []*cobra.Command {
	command := func(name string, step func(podfiles.Pod, context.Context, []string) error) *cobra.Command {
		return &cobra.Command{
			Use: name + " [FROM TO]...", Hidden: true, DisableFlagParsing: true, // a path may begin with a dash
			RunE: func(cmd *cobra.Command, ends []string) error { return step(podfiles.ThisPod(), cmd.Context(), ends) },
		}
	}
	return []*cobra.Command{
		command(podfiles.InputsCommand, podfiles.Pod.Inputs),
		command(podfiles.OutputsCommand, podfiles.Pod.Outputs),
		// Cobra must not parse its flags, or the job's own variables could set them.
		{Use: podsupervisor.Command, Hidden: true, DisableFlagParsing: true, RunE: supervise},
	}
}

// supervise exits by itself, because the exit code is the job's and nothing may be added to its log.
func supervise(_ *cobra.Command, args []string) error {
	job, err := podsupervisor.ParseArgs(args)
	if err != nil {
		return err
	}
	os.Exit(podsupervisor.Run(job))
	return nil
}
