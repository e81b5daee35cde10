package query

import "example.com/sheaf/batch"

// Jobs selects a page of a batch's committed jobs, in order of id.
type Jobs struct {
	batch.Page
	Filter Filter
	// GroupID is the job group that holds them. 0 is the whole batch.
	GroupID int64
	// SkipSubgroups leaves out the jobs of the groups below that one.
	SkipSubgroups bool
}

// Batches selects a page of batches, newest first.
type Batches struct {
	batch.Page
	Filter Filter
	// States is empty for all states.
	States []batch.State
	// Archived selects the archived batches in place of the others.
	Archived bool
}

// ForJobs translates a search of the native API or the dashboard.
func ForJobs(q batch.JobQuery) Jobs {
	filter := labelFilter(q.Search)
	if len(q.States) > 0 {
		filter = append(filter, InStates(q.States...))
	}
	return Jobs{Page: q.Page, Filter: filter}
}

// ForBatches translates a search of the native API or the dashboard. It leaves out q.Project, since
// the projects that a search may look in depend on who asks.
func ForBatches(q batch.BatchQuery) Batches {
	filter := labelFilter(q.Search)
	if q.User != "" {
		filter = append(filter, OwnedBy(q.User))
	}
	return Batches{Page: q.Page, Filter: filter, States: q.States, Archived: q.Archived}
}

func labelFilter(search batch.Search) Filter {
	var filter Filter
	for _, attribute := range search.Attributes {
		filter = append(filter, AnyOf(Condition{Field: FieldAttribute, Key: attribute.Name, Text: attribute.Value}))
	}
	if search.Text != "" {
		filter = append(filter, AnyOf(Condition{Field: FieldText, Op: OpContains, Text: search.Text}))
	}
	return filter
}
