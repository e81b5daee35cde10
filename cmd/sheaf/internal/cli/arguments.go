package cli

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/sheaf/batch"
)

// define makes a command whose arguments are as its use line says. A word in brackets is optional, one that
// ends in dots may be repeated, and the others are required.
func (cs *commandSet) define(use, short string, run func(s *session, args []string) error) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short}
	words := strings.Fields(use)[1:]
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		tooFew := len(args) < len(words)-strings.Count(use, "[")
		tooMany := len(args) > len(words) && !strings.Contains(use, "...")
		if tooFew || tooMany {
			return fmt.Errorf("usage: %s", cmd.UseLine())
		}
		return nil
	}
	cmd.ValidArgsFunction = cs.complete(words)
	return cs.command(cmd, run)
}

// target is a batch and, unless job is 0, one of its jobs.
type target struct{ batch, job int64 }

// parseTarget reads BATCH or BATCH JOB, where JOB is an id or a name that one job has.
func (s *session) parseTarget(args []string) (target, error) {
	batchID, err := parseID("batch", args[0])
	if err != nil {
		return target{}, err
	}
	t := target{batch: batchID}
	switch {
	case len(args) == 1:
	case strings.Trim(args[1], "0123456789") == "":
		t.job, err = parseID("job", args[1])
	default:
		t.job, err = s.findJobNamed(batchID, args[1])
	}
	return t, err
}

// findJobNamed fails unless exactly one job has the name.
func (s *session) findJobNamed(batchID int64, name string) (int64, error) {
	query := jobsNamed(name)
	query.Limit = 2
	var id int64
	for job, err := range s.client.Jobs(s.ctx, batchID, query) {
		if err != nil {
			return 0, err
		}
		if id != 0 {
			return 0, fmt.Errorf("several jobs of batch %d are named %s, among them %d and %d; give an id",
				batchID, batch.Quote(name), id, job.JobID)
		}
		id = job.JobID
	}
	if id == 0 {
		return 0, fmt.Errorf("batch %d has no job named %s", batchID, batch.Quote(name))
	}
	return id, nil
}

// jobsNamed asks for the jobs of a name, or for all if it is empty, in pages of the largest size.
func jobsNamed(name string) batch.JobQuery {
	query := batch.JobQuery{Page: batch.Page{Limit: largestPage}}
	if name != "" {
		query.Attributes = []batch.Var{{Name: "name", Value: name}}
	}
	return query
}

// defineTargeted is define for a command whose arguments are a target.
func (cs *commandSet) defineTargeted(use, short string, run func(s *session, t target) error) *cobra.Command {
	return cs.define(use, short, func(s *session, args []string) error {
		t, err := s.parseTarget(args)
		if err != nil {
			return err
		}
		return run(s, t)
	})
}

// parseID reads the id of a batch, job or token.
func parseID(what, text string) (int64, error) {
	id, err := strconv.ParseInt(text, 10, 64)
	if err != nil || id < 1 {
		return 0, fmt.Errorf("%s is not a %s id, which is a number from 1", batch.Quote(text), what)
	}
	return id, nil
}

// ifSet returns value if its flag was given, and otherwise nil.
func ifSet[T any](s *session, flag string, value *T) *T {
	if !s.cmd.Flags().Changed(flag) {
		return nil
	}
	return value
}

// complete gives the shell's completions for arguments that have these words in a use line: file names for
// LOCAL, and the latest batches for BATCH.
func (cs *commandSet) complete(words []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
		var word string
		if len(args) < len(words) {
			word = words[len(args)]
		}
		switch {
		case strings.Contains(word, "LOCAL"):
			return nil, cobra.ShellCompDirectiveDefault
		case strings.HasPrefix(word, "BATCH"):
			return cs.completeBatch(cmd)
		}
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
}

// completeBatch says nothing of what goes wrong, since the user is in the middle of typing.
func (cs *commandSet) completeBatch(cmd *cobra.Command) ([]cobra.Completion, cobra.ShellCompDirective) {
	const maxOffers, timeout = 30, 2 * time.Second
	server, err := cs.findServer(cmd.Flags())
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	c, err := server.connect(0, nil)
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
	defer cancel()
	var offers []cobra.Completion
	for b, err := range c.Batches(ctx, batch.BatchQuery{Page: batch.Page{Limit: maxOffers}}) {
		if err != nil || len(offers) == maxOffers {
			break
		}
		description := strings.TrimSpace(string(b.State) + " " + clean(b.Name))
		offers = append(offers, cobra.CompletionWithDesc(strconv.FormatInt(b.ID, 10), description))
	}
	return offers, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
}
