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
	return billingProject{p.Name, p.Status, p.Members, p.SpendingLimit, p.Spent}
}

func listProjects(c *call) error {
	query, err := c.query()
	if err != nil {
		return err
	}
	status := batch.ProjectStatus(query.Get("status"))
	if status != "" && status != batch.ProjectOpen && status != batch.ProjectClosed {
		return refusef(http.StatusBadRequest, "status must be open or closed, not %s", batch.Quote(string(status)))
	}
	projects, err := c.App.Projects(c.Context(), c.Caller)
	if err != nil {
		return err
	}
	shown := []billingProject{}
	for _, p := range projects {
		if p.Status == status || status == "" && p.Status != batch.ProjectDeleted {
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
		err = refusef(http.StatusNotFound, "Unknown Hail Batch billing project %s", batch.Quote(name))
	}
	return p, err
}

func (c *call) openProject() (batch.Project, error) {
	p, err := c.project()
	if err == nil && p.Status != batch.ProjectOpen {
		err = refusef(http.StatusForbidden, "the billing project %s is closed and cannot be modified", p.Name)
	}
	return p, err
}

func getProject(c *call) error {
	p, err := c.project()
	if err != nil {
		return recast(err, batch.CodeNotFound, http.StatusForbidden)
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
		_, err = c.project()
		if batch.CodeOf(err) == batch.CodeNotFound {
			err = refusef(http.StatusForbidden, "the billing project %s was deleted, and its name cannot be used again", project.Name)
		}
	}
	if err != nil {
		return err
	}
	return c.ok(project.Name)
}

func setStatus(status batch.ProjectStatus) handler {
	return func(c *call) error {
		p, err := c.App.ChangeProject(c.Context(), c.Caller, c.PathParam("project"), batch.ProjectChange{Status: status})
		if err != nil {
			return recast(err, batch.CodeWrongState, http.StatusForbidden)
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
		// The project is there, so it is the user who is not, and who has no membership to remove.
		_, err = c.App.SetMember(c.Context(), c.Caller, p.Name, user, member)
		if err != nil && (member || batch.CodeOf(err) != batch.CodeNotFound) {
			return recast(err, batch.CodeNotFound, http.StatusForbidden)
		}
		return c.ok(object{"billing_project": p.Name, "user": user})
	}
}

func editLimit(c *call) error {
	var limit *float64
	err := c.parse(func(p *parser) {
		p.object(func(name string) bool {
			if name == "limit" && !p.null() {
				// Hail takes a number in quotes too.
				n, err := strconv.ParseFloat(strings.Trim(string(p.ReadValue()), `"`), 64)
				limit = &n
				if err != nil || !(n >= 0) || math.IsInf(n, 0) {
					p.failf("", "must be a number that is not negative, or null")
				}
			}
			return name == "limit"
		}, "limit")
	})
	if err != nil {
		return err
	}
	p, err := c.openProject()
	if err == nil {
		p, err = c.App.ChangeProject(c.Context(), c.Caller, p.Name, batch.ProjectChange{SpendingLimit: limit, NoSpendingLimit: limit == nil})
	}
	if err != nil {
		return err
	}
	return c.ok(object{"billing_project": p.Name, "limit": p.SpendingLimit})
}
