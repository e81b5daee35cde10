package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"example.com/sheaf/batch"
)

// largestPage is the most entries that the server gives in one reply.
const largestPage = 1000

// filterFlags narrow a list of batches or jobs.
type filterFlags[S ~string] struct {
	states     []string
	attributes []string
	name       string
	text       string
	limit      int
}

func (f *filterFlags[S]) register(cmd *cobra.Command, states []S, limit int) {
	var words []string
	for _, state := range states {
		words = append(words, strings.ToLower(string(state)))
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&f.states, "state", nil, "any of "+strings.Join(words, ","))
	flags.StringVar(&f.name, "name", "", "exactly this name")
	flags.StringArrayVar(&f.attributes, "attr", nil, "an attribute, as KEY=VALUE; may be repeated")
	flags.StringVarP(&f.text, "search", "q", "", "text in the name or an attribute")
	flags.IntVarP(&f.limit, "limit", "n", limit, "how many to list; 0 for all")
	_ = cmd.RegisterFlagCompletionFunc("state", cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp))
}

func (f *filterFlags[S]) parse() (page batch.Page, search batch.Search, states []S, err error) {
	search.Text = f.text
	if f.name != "" {
		search.Attributes = []batch.Var{{Name: "name", Value: f.name}}
	}
	for _, term := range f.attributes {
		name, value, ok := strings.Cut(term, "=")
		if !ok {
			return page, search, nil, fmt.Errorf("--attr must be KEY=VALUE, not %s", batch.Quote(term))
		}
		search.Attributes = append(search.Attributes, batch.Var{Name: name, Value: value})
	}
	if f.limit < 0 {
		return page, search, nil, fmt.Errorf("--limit must be 0 or more, not %d", f.limit)
	}
	page.Limit = largestPage
	if f.limit > 0 {
		page.Limit = min(f.limit, largestPage-1) + 1 // One entry more tells whether the list goes on.
	}
	for _, state := range f.states {
		states = append(states, S(state)) // The server takes any letter case.
	}
	return page, search, states, nil
}

func (cs *commandSet) listCommand() *cobra.Command {
	var filter filterFlags[batch.State]
	var query batch.BatchQuery
	cmd := cs.define("list", "List batches, newest first", func(s *session, _ []string) (err error) {
		query.Page, query.Search, query.States, err = filter.parse()
		if err != nil {
			return err
		}
		headings := []any{"ID", "STATE", "ENDED", "FAILED", "PROJECT", "USER", "CREATED", "NAME"}
		list := lister[batch.Batch]{headings: headings, cells: batchCells, limit: filter.limit}
		return list.print(s, s.client.Batches(s.ctx, query))
	})
	filter.register(cmd, batch.States, 50)
	cmd.Flags().StringVar(&query.Project, "project", "", "only this project's")
	cmd.Flags().StringVar(&query.User, "user", "", "only this user's")
	cmd.Flags().BoolVar(&query.Archived, "archived", false, "the archived batches in place of the others")
	return cmd
}

func batchCells(b batch.Batch) []any {
	ended := fmt.Sprintf("%d/%d", countEnded(b.Counts), b.NJobs)
	failed := b.Counts.Failures()
	return []any{b.ID, b.State, ended, failed, b.Project, b.User, formatTime(&b.CreatedAt), shorten(b.Name)}
}

func countEnded(c batch.Counts) int64 { return c.Total() - c.Pending - c.Ready - c.Running }

func (cs *commandSet) jobsCommand() *cobra.Command {
	var filter filterFlags[batch.JobState]
	cmd := cs.defineTargeted("jobs BATCH", "List a batch's jobs", func(s *session, t target) (err error) {
		var query batch.JobQuery
		query.Page, query.Search, query.States, err = filter.parse()
		if err != nil {
			return err
		}
		headings := []any{"ID", "STATE", "EXIT", "NAME", "ATTRIBUTES"}
		list := lister[batch.JobSummary]{headings: headings, cells: jobCells, limit: filter.limit}
		return list.print(s, s.client.Jobs(s.ctx, t.batch, query))
	})
	filter.register(cmd, batch.JobStates, 0)
	return cmd
}

func jobCells(job batch.JobSummary) []any {
	attributes := shorten(describeAttributes(job.Attributes))
	return []any{job.JobID, job.State, optional(job.ExitCode), shorten(job.Name), attributes}
}
