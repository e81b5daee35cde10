package hailapi

import (
	"math"
	"net/http"
	"strconv"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/validate"
)

type billingProject struct {
	Name   string              `json:"billing_project"`
	Status batch.ProjectStatus `json:"status"`
	Users  []string            `json:"users"`
	Limit  *float64            `json:"limit"`
	Cost   float64             `json:"accrued_cost"`
}

func billingOf(p batch.Project) billingProject {
	return billingProject{Name: p.Name, Status: p.Status, Users: p.Members, Limit: p.SpendingLimit, Cost: p.Spent}
}

func listProjects(c *call) error {
	params, err := c.query()
	if err != nil {
		return err
	}
	status := batch.ProjectStatus(params.Get("status"))
	if status != "" && status != batch.ProjectOpen && status != batch.ProjectClosed {
		return errorf(http.StatusBadRequest, "status must be open or closed, not %s", batch.Quote(string(status)))
	}
	projects, err := c.App.Projects(c.Context(), c.Caller)
	if err != nil {
		return err
	}
	shown := []billingProject{}
	for _, p := range projects {
		if p.Status == status || (status == "" && p.Status != batch.ProjectDeleted) {
			shown = append(shown, billingOf(p))
		}
	}
	return c.ok(shown)
}

// project returns the project in the path. A deleted one is not found.
func (c *call) project() (batch.Project, error) {
	name := c.PathParam("project")
	p, err := c.App.Project(c.Context(), c.Caller, name)
	if batch.CodeOf(err) == batch.CodeNotFound || p.Status == batch.ProjectDeleted {
		err = errorf(http.StatusNotFound, "Unknown Hail Batch billing project %s", batch.Quote(name))
	}
	return p, err
}

// openProject is like project, for a change that a closed project refuses.
func (c *call) openProject() (batch.Project, error) {
	p, err := c.project()
	if err == nil && p.Status != batch.ProjectOpen {
		err = errorf(http.StatusForbidden, "the billing project %s is closed and cannot be modified", p.Name)
	}
	return p, err
}

func getProject(c *call) error {
	p, err := c.project()
	if err != nil {
		return withStatus(err, batch.CodeNotFound, http.StatusForbidden)
	}
	return c.ok(billingOf(p))
}

func createProject(c *call) error {
	project := batch.NewProject{Name: c.PathParam("project")}
	var faults validate.Faults
	validate.Tags(&project, &faults)
	if faults.Len() > 0 {
		return faults.Err()
	}
	_, err := c.App.CreateProject(c.Context(), c.Caller, project, "")
	if batch.CodeOf(err) == batch.CodeAlreadyExists {
		// To create a project again succeeds, unless it has been deleted.
		_, err = c.project()
		if batch.CodeOf(err) == batch.CodeNotFound {
			err = errorf(http.StatusForbidden,
				"the billing project %s was deleted, and its name cannot be used again", project.Name)
		}
	}
	if err != nil {
		return err
	}
	return c.ok(project.Name)
}

func setStatus(status batch.ProjectStatus) handler {
	return func(c *call) error {
		change := batch.ProjectChange{Status: status}
		p, err := c.App.ChangeProject(c.Context(), c.Caller, c.PathParam("project"), change)
		if err != nil {
			return withStatus(err, batch.CodeWrongState, http.StatusForbidden)
		}
		return c.ok(p.Name)
	}
}

func setMember(member bool) handler {
	return func(c *call) error {
		p, err := c.openProject()
		if err != nil {
			return err
		}
		user := c.PathParam("user")
		_, err = c.App.SetMember(c.Context(), c.Caller, p.Name, user, member)
		// The project exists, so what is not found is the user, who then has no membership to remove.
		nothingToRemove := !member && batch.CodeOf(err) == batch.CodeNotFound
		if err != nil && !nothingToRemove {
			return withStatus(err, batch.CodeNotFound, http.StatusForbidden)
		}
		return c.ok(object{"billing_project": p.Name, "user": user})
	}
}

// readLimit reads a spending limit. It is nil for no limit.
func readLimit(p *parser) *float64 {
	if p.skipNull() {
		return nil
	}
	// Hail takes a number in quotes too.
	limit, err := strconv.ParseFloat(strings.Trim(string(p.ReadValue()), `"`), 64)
	if err != nil || limit < 0 || math.IsNaN(limit) || math.IsInf(limit, 0) {
		p.failf("", "must be a number that is not negative, or null")
	}
	return &limit
}

func editLimit(c *call) error {
	var limit *float64
	err := c.parse(func(p *parser) {
		p.object(func(name string) bool {
			if name != "limit" {
				return false
			}
			limit = readLimit(p)
			return true
		}, "limit")
	})
	if err != nil {
		return err
	}
	project, err := c.openProject()
	if err != nil {
		return err
	}
	change := batch.ProjectChange{SpendingLimit: limit, NoSpendingLimit: limit == nil}
	project, err = c.App.ChangeProject(c.Context(), c.Caller, project.Name, change)
	if err != nil {
		return err
	}
	return c.ok(object{"billing_project": project.Name, "limit": project.SpendingLimit})
}
