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

// define is command for one whose arguments are as its use line says: capitals are required, those
// in brackets are not, and one that ends in dots may be repeated.
func (a *app) define(use, short string, run func(s *session, args []string) error) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short}
	words := strings.Fields(use)[1:]
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) < len(words)-strings.Count(use, "[") || len(args) > len(words) && !strings.Contains(use, "...") {
			return fmt.Errorf("usage: %s", cmd.UseLine())
		}
		return nil
	}
	cmd.ValidArgsFunction = a.complete(words)
	return a.command(cmd, run)
}

// target is a batch and, unless job is 0, one of its jobs.
type target struct{ batch, job int64 }

// parseTarget reads BATCH or BATCH JOB, where JOB is an id or a name that one job has.
func (s *session) parseTarget(args []string) (t target, err error) {
	t.batch, err = parseID("batch", args[0])
	if err != nil || len(args) == 1 {
		return t, err
	}
	if strings.Trim(args[1], "0123456789") == "" {
		t.job, err = parseID("job", args[1])
		return t, err
	}
	q := batch.JobQuery{Search: batch.Search{Attributes: []batch.Var{{Name: "name", Value: args[1]}}}, Page: batch.Page{Limit: 2}}
	for job, err := range s.client.Jobs(s.ctx, t.batch, q) {
		if err != nil {
			return t, err
		}
		if t.job != 0 {
			return t, fmt.Errorf("several jobs of batch %d are named %s, among them %d and %d; give an id", t.batch, batch.Quote(args[1]), t.job, job.JobID)
		}
		t.job = job.JobID
	}
	if t.job == 0 {
		return t, fmt.Errorf("batch %d has no job named %s", t.batch, batch.Quote(args[1]))
	}
	return t, nil
}

// targeted is define for a command whose arguments are a target.
func (a *app) targeted(use, short string, run func(s *session, t target) error) *cobra.Command {
	return a.define(use, short, func(s *session, args []string) error {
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

// complete offers the latest batches for BATCH. Whatever goes wrong, it offers nothing and says nothing.
func (a *app) complete(words []string) cobra.CompletionFunc {
	const most, patience = 30, 2 * time.Second
	return func(cmd *cobra.Command, args []string, _ string) (offers []cobra.Completion, _ cobra.ShellCompDirective) {
		if len(args) >= len(words) {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		if word := words[len(args)]; strings.Contains(word, "LOCAL") {
			return nil, cobra.ShellCompDirectiveDefault
		} else if !strings.HasPrefix(word, "BATCH") {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		server, err := a.findServer(cmd.Flags())
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		c, err := server.connect(0, nil)
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), patience)
		defer cancel()
		for b, err := range c.Batches(ctx, batch.BatchQuery{Page: batch.Page{Limit: most}}) {
			if err != nil || len(offers) == most {
				break
			}
			offers = append(offers, cobra.CompletionWithDesc(strconv.FormatInt(b.ID, 10), strings.TrimSpace(string(b.State)+" "+clean(b.Name))))
		}
		return offers, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
	}
}
