// Package cli holds the commands of the sheaf program that talk to a server, over package client.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/client"
)

// app makes the commands.
type app struct{ local Local }

// AddCommands adds the client commands to the program's root and admin commands.
func AddCommands(root, admin *cobra.Command, local Local) {
	a := &app{local}
	root.AddCommand(a.submitCommand(), a.replaceCommand(), a.waitCommand(), versionCommand())
	_ = admin
}

// session is one run of a command.
type session struct {
	ctx    context.Context
	cmd    *cobra.Command
	client *client.Client
	// json is true if the output is for a program.
	json bool
	// out takes results, and log what is said on the way.
	out, log io.Writer
}

// command gives cmd the flags that all client commands have, and makes it call run.
func (a *app) command(cmd *cobra.Command, run func(s *session, args []string) error) *cobra.Command {
	flags := cmd.Flags()
	flags.String("url", "", "the server (default: $SHEAF_URL, or the local one)")
	flags.String("token", "", "your token (default: $SHEAF_TOKEN, or the local server's admin.token)")
	flags.Duration("retry-for", client.DefaultRetryFor, "how long to try again after a passing fault; 0 for not at all")
	asJSON := flags.Bool("json", false, "print JSON, for programs")
	cmd.PersistentPreRunE = ignoreEnvironment
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s := &session{ctx: cmd.Context(), cmd: cmd, json: *asJSON, out: cmd.OutOrStdout(), log: cmd.ErrOrStderr()}
		server, err := a.findServer(cmd.Flags())
		if err != nil {
			return err
		}
		if s.client, err = server.connect(cmd.Flags(), s.noteRetry); err != nil {
			return err
		}
		return server.advise(run(s, args))
	}
	return cmd
}

// ignoreEnvironment hides the root command's hook, which fills every flag from a variable. A job's
// environment has SHEAF_BATCH_ID and others, and they must not steer a command that the job runs.
func ignoreEnvironment(*cobra.Command, []string) error { return nil }

// noteRetry keeps quiet about the short pauses, which no one would notice.
func (s *session) noteRetry(err error, pause time.Duration) {
	if pause >= time.Second {
		s.notef("%s; trying again in %s", clean(err.Error()), pause.Round(time.Second))
	}
}

// parseID reads the id of a batch, job or token.
func parseID(what, text string) (int64, error) {
	id, err := strconv.ParseInt(text, 10, 64)
	if err != nil || id < 1 {
		return 0, fmt.Errorf("%s is not a %s id, which is a number from 1", batch.Quote(text), what)
	}
	return id, nil
}

// The exit codes. Any failure of the command itself is 1.
const (
	// exitUnsuccessful is for a batch or rollout that was waited for and did not succeed.
	exitUnsuccessful = 2
	exitTimedOut     = 3
	exitInterrupted  = 130
)

// exitError is an error with an exit code of its own.
type exitError struct {
	error
	code int
}

func (e exitError) Unwrap() error { return e.error }

// ExitCode is the program's exit code after a command's error.
func ExitCode(err error) int {
	if e, ok := errors.AsType[exitError](err); ok {
		return e.code
	}
	if errors.Is(err, context.Canceled) {
		return exitInterrupted
	}
	return 1
}

// Explain words a command's error for a terminal, with a line for each fault.
func Explain(err error) string {
	lines := strings.Split(err.Error(), "\n")
	if e, ok := err.(*client.Error); ok && e.TotalFaults > 1 { //nolint:errorlint // a wrapped one has its own words
		lines = []string{fmt.Sprintf("%d faults:", e.TotalFaults)}
		for _, fault := range e.Faults {
			lines = append(lines, "  "+fault.String())
		}
		if more := e.TotalFaults - len(e.Faults); more > 0 {
			lines = append(lines, fmt.Sprintf("  and %d more", more))
		}
	} else if err == context.Canceled { //nolint:errorlint // likewise
		return "interrupted"
	}
	for i, line := range lines {
		lines[i] = escape(line, "\t")
	}
	return strings.Join(lines, "\n")
}
