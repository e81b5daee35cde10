package cli

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"example.com/sheaf/batch"
)

// filterFlags narrow a list of batches or jobs.
type filterFlags[S ~string] struct {
	states, attributes []string
	name, text         string
	limit              int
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
	const largestPage = 1000
	page.Limit = largestPage
	if f.limit > 0 {
		page.Limit = min(f.limit, largestPage-1) + 1 // one more tells whether the list goes on
	} else if f.limit < 0 {
		err = fmt.Errorf("--limit must be 0 or more, not %d", f.limit)
	}
	search.Text = f.text
	if f.name != "" {
		search.Attributes = []batch.Var{{Name: "name", Value: f.name}}
	}
	for _, term := range f.attributes {
		name, value, ok := strings.Cut(term, "=")
		if !ok {
			err = fmt.Errorf("--attr must be KEY=VALUE, not %s", batch.Quote(term))
		}
		search.Attributes = append(search.Attributes, batch.Var{Name: name, Value: value})
	}
	for _, state := range f.states {
		states = append(states, S(state)) // the server takes any letter case
	}
	return page, search, states, err
}

func (a *app) listCommand() *cobra.Command {
	var filter filterFlags[batch.State]
	var q batch.BatchQuery
	cmd := a.define("list", "List batches, newest first", func(s *session, _ []string) (err error) {
		q.Page, q.Search, q.States, err = filter.parse()
		if err != nil {
			return err
		}
		return lister[batch.Batch]{headings: []any{"ID", "STATE", "ENDED", "FAILED", "PROJECT", "USER", "CREATED", "NAME"}, cells: func(b batch.Batch) []any {
			return []any{b.ID, b.State, fmt.Sprintf("%d/%d", ended(b.Counts), b.NJobs), b.Counts.Failed + b.Counts.Error, b.Project, b.User, when(&b.CreatedAt), shorten(b.Name)}
		}, limit: filter.limit}.print(s, s.client.Batches(s.ctx, q))
	})
	filter.register(cmd, batch.States, 50)
	cmd.Flags().StringVar(&q.Project, "project", "", "only this project's")
	cmd.Flags().StringVar(&q.User, "user", "", "only this user's")
	cmd.Flags().BoolVar(&q.Archived, "archived", false, "the archived batches in place of the others")
	return cmd
}

func ended(c batch.Counts) int64 { return c.Total() - c.Pending - c.Ready - c.Running }

func (a *app) jobsCommand() *cobra.Command {
	var filter filterFlags[batch.JobState]
	cmd := a.targeted("jobs BATCH", "List a batch's jobs", func(s *session, t target) (err error) {
		var q batch.JobQuery
		q.Page, q.Search, q.States, err = filter.parse()
		if err != nil {
			return err
		}
		return lister[batch.JobSummary]{headings: []any{"ID", "STATE", "EXIT", "NAME", "ATTRIBUTES"}, cells: func(job batch.JobSummary) []any {
			return []any{job.JobID, job.State, optional(job.ExitCode), shorten(job.Name), shorten(describeAttributes(job.Attributes))}
		}, limit: filter.limit}.print(s, s.client.Jobs(s.ctx, t.batch, q))
	})
	filter.register(cmd, batch.JobStates, 0)
	return cmd
}

// describeAttributes leaves out the name, which is shown beside them.
func describeAttributes(attributes map[string]string) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(attributes)) {
		if name != "name" {
			pairs = append(pairs, name+"="+attributes[name])
		}
	}
	return strings.Join(pairs, " ")
}

// shorten keeps one long text from widening a whole table.
func shorten(text string) string {
	const longest = 80
	if runes := []rune(text); len(runes) > longest {
		return string(runes[:longest-1]) + "…"
	}
	return text
}
