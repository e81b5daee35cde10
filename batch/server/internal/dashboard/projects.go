package dashboard

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/validate"
)

func showProjects(c *call) error {
	projects, err := c.App.Projects(c.Context(), c.Caller)
	return c.show(err, "projects", "Projects", projects)
}

// grantList is the names of one kind that a project may use.
type grantList struct {
	Kind  batch.GrantKind
	Names []string
}

func grantsOf(p batch.Project) []grantList {
	return []grantList{
		{batch.GrantSecret, p.Secrets},
		{batch.GrantServiceAccount, p.ServiceAccounts},
		{batch.GrantTier, p.Tiers},
		{batch.GrantDedicated, p.Dedicated},
	}
}

func showProject(c *call) error {
	project, err := c.App.Project(c.Context(), c.Caller, c.PathParam("project"))
	limit := ""
	if project.SpendingLimit != nil {
		limit = strconv.FormatFloat(*project.SpendingLimit, 'f', -1, 64)
	}
	return c.show(err, "project", project.Name, struct {
		batch.Project
		Grants []grantList
		Limit  string
	}{Project: project, Grants: grantsOf(project), Limit: limit})
}

func (c *call) spendingLimit() *float64 {
	text := c.text("spending_limit")
	if text == "" {
		return nil
	}
	limit, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsInf(limit, 0) || math.IsNaN(limit) {
		c.faults.Addf("/spending_limit", "must be a number, not %s", batch.Quote(text))
	}
	return &limit
}

func createProject(c *call) error {
	project := batch.NewProject{
		Name:          c.text("name"),
		Retention:     batch.Duration(c.text("retention")),
		SpendingLimit: c.spendingLimit(),
	}
	if err := c.validate(&project); err != nil {
		return err
	}
	_, err := c.App.CreateProject(c.Context(), c.Caller, project, c.text("key"))
	return c.redirectOnSuccess(err, projectPath(project.Name), "The project is created. Add its members next.")
}

// changeProject serves two forms: one that changes the project's status, and one for its settings.
func changeProject(c *call) error {
	change := batch.ProjectChange{Status: batch.ProjectStatus(c.text("status"))}
	if change.Status == "" {
		change.Retention = new(batch.Duration(c.text("retention")))
		change.SpendingLimit = c.spendingLimit()
		change.NoSpendingLimit = change.SpendingLimit == nil
	}
	if err := c.validate(&change); err != nil {
		return err
	}
	if change.Retention != nil && !c.flag("delete_old") {
		if err := c.requireNoneDeleted(change); err != nil {
			return err
		}
	}
	project, err := c.App.ChangeProject(c.Context(), c.Caller, c.PathParam("project"), change)
	notice := "The project is " + cmp.Or(string(change.Status), "changed") + "."
	return c.redirectOnSuccess(err, projectPath(project.Name), notice)
}

// requireNoneDeleted refuses a new retention that would delete batches at once, and says how many.
func (c *call) requireNoneDeleted(change batch.ProjectChange) error {
	project, err := c.App.DryRunProjectChange(c.Context(), c.Caller, c.PathParam("project"), change)
	if err != nil || project.Retention == *change.Retention || *project.NPastRetention == 0 {
		return err
	}
	return validate.Invalidf("/retention",
		"is about to delete %d of the project's batches, with their logs and files; "+
			`to go on, tick "Delete the batches that are already older"`, *project.NPastRetention)
}

func setMember(c *call) error {
	project, err := c.App.SetMember(c.Context(), c.Caller, c.PathParam("project"), c.text("user"), !c.flag("remove"))
	return c.redirectOnSuccess(err, projectPath(project.Name), "The members are changed.")
}

func setGrant(c *call) error {
	grant := batch.Grant{Kind: batch.GrantKind(strings.ToLower(c.text("kind"))), Name: c.text("name")}
	if !slices.ContainsFunc(grantsOf(batch.Project{}), func(g grantList) bool { return g.Kind == grant.Kind }) {
		return validate.Invalidf("/kind", "%s is not a kind of grant", batch.Quote(string(grant.Kind)))
	}
	project, err := c.App.SetGrant(c.Context(), c.Caller, c.PathParam("project"), grant, !c.flag("remove"))
	return c.redirectOnSuccess(err, projectPath(project.Name), "The grants are changed.")
}
