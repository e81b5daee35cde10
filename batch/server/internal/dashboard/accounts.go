package dashboard

import (
	"cmp"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/validate"
)

func userPath(name string) string    { return "/ui/users/" + url.PathEscape(name) }
func projectPath(name string) string { return "/ui/projects/" + url.PathEscape(name) }

func showAdmin(c *call) (err error) {
	var view struct {
		Users    []batch.User
		Projects []batch.Project
		Queue    batch.Queue
	}
	view.Users, err = c.App.Users(c.Context(), c.Caller)
	if err != nil {
		return err
	}
	view.Projects, err = c.App.Projects(c.Context(), c.Caller)
	if err != nil {
		return err
	}
	view.Queue, err = c.App.Queue(c.Context())
	return c.show(err, "admin", "Administration", view)
}

func setQueue(c *call) error {
	queue, err := c.App.SetQueue(c.Context(), c.Caller, batch.QueueChange{Drained: new(c.flag("drained")), Reason: c.text("reason")})
	if queue.Drained {
		return c.finish(err, "/ui/admin", "The queue is drained.")
	}
	return c.finish(err, "/ui/admin", "The queue takes new batches again.")
}

func createUser(c *call) error {
	user := batch.NewUser{Name: c.text("name"), Projects: c.values["projects"], Admin: c.flag("admin"), CredentialsSecret: c.text("credentials_secret")}
	if err := c.check(&user); err != nil {
		return err
	}
	_, err := c.App.CreateUser(c.Context(), c.Caller, user, c.text("key"))
	return c.finish(err, userPath(user.Name), "The user is created, and needs a token to sign in with.")
}

func showUser(c *call) error { return c.showUser(nil) }

func (c *call) showUser(created *batch.Token) error {
	user, err := c.App.User(c.Context(), c.Caller, c.PathParam("user"))
	if err != nil {
		return err
	}
	tokens, err := c.App.Tokens(c.Context(), c.Caller, user.Name)
	slices.Reverse(tokens)
	return c.show(err, "user", user.Name, struct {
		batch.User
		Tokens  []batch.Token
		Created *batch.Token
	}{user, tokens, created})
}

func changeUser(c *call) error {
	change := batch.UserChange{Admin: new(c.flag("admin")), Disabled: new(c.flag("disabled")), CredentialsSecret: new(c.text("credentials_secret"))}
	if err := c.check(&change); err != nil {
		return err
	}
	user, err := c.App.ChangeUser(c.Context(), c.Caller, c.PathParam("user"), change)
	return c.finish(err, userPath(user.Name), "The user is changed.")
}

// createToken replies with a page and not a redirect, so that the token is in no cookie or address.
func createToken(c *call) error {
	token := batch.NewToken{Name: c.text("name")}
	if err := c.check(&token); err != nil {
		return err
	}
	reply, err := c.App.CreateToken(c.Context(), c.Caller, c.PathParam("user"), token, c.text("key"))
	if err != nil {
		return err
	}
	return c.showUser(&reply.Body)
}

func revokeToken(c *call) error {
	err := c.App.RevokeToken(c.Context(), c.Caller, c.PathParam("user"), c.id("token_id"))
	return c.finish(err, userPath(c.PathParam("user")), "The token is revoked.")
}

func showProjects(c *call) error {
	projects, err := c.App.Projects(c.Context(), c.Caller)
	return c.show(err, "projects", "Projects", projects)
}

// granted is the names of one kind that a project may use.
type granted struct {
	Kind  batch.GrantKind
	Names []string
}

func grantsOf(p batch.Project) []granted {
	return []granted{{batch.GrantSecret, p.Secrets}, {batch.GrantServiceAccount, p.ServiceAccounts}, {batch.GrantTier, p.Tiers}, {batch.GrantDedicated, p.Dedicated}}
}

func showProject(c *call) error {
	project, err := c.App.Project(c.Context(), c.Caller, c.PathParam("project"))
	limit := ""
	if project.SpendingLimit != nil {
		limit = strconv.FormatFloat(*project.SpendingLimit, 'f', -1, 64)
	}
	return c.show(err, "project", project.Name, struct {
		batch.Project
		Grants []granted
		Limit  string
	}{project, grantsOf(project), limit})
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
	project := batch.NewProject{Name: c.text("name"), Retention: batch.Duration(c.text("retention")), SpendingLimit: c.spendingLimit()}
	if err := c.check(&project); err != nil {
		return err
	}
	_, err := c.App.CreateProject(c.Context(), c.Caller, project, c.text("key"))
	return c.finish(err, projectPath(project.Name), "The project is created. Add its members next.")
}

// changeProject takes either a status or the settings.
func changeProject(c *call) error {
	change := batch.ProjectChange{Status: batch.ProjectStatus(c.text("status"))}
	if change.Status == "" {
		change.Retention, change.SpendingLimit = new(batch.Duration(c.text("retention"))), c.spendingLimit()
		change.NoSpendingLimit = change.SpendingLimit == nil
	}
	if err := c.check(&change); err != nil {
		return err
	}
	if change.Retention != nil && !c.flag("delete_old") {
		if err := c.requireNoneDeleted(change); err != nil {
			return err
		}
	}
	project, err := c.App.ChangeProject(c.Context(), c.Caller, c.PathParam("project"), change)
	return c.finish(err, projectPath(project.Name), "The project is "+cmp.Or(string(change.Status), "changed")+".")
}

// requireNoneDeleted refuses a new retention that would delete batches at once, and says how many.
func (c *call) requireNoneDeleted(change batch.ProjectChange) error {
	project, err := c.App.DryRunProjectChange(c.Context(), c.Caller, c.PathParam("project"), change)
	if err != nil || project.Retention == *change.Retention || *project.NPastRetention == 0 {
		return err
	}
	return validate.Invalidf("/retention", "is about to delete %d of the project's batches, with their logs and files; "+
		`to go on, tick "Delete the batches that are already older"`, *project.NPastRetention)
}

func setMember(c *call) error {
	project, err := c.App.SetMember(c.Context(), c.Caller, c.PathParam("project"), c.text("user"), !c.flag("remove"))
	return c.finish(err, projectPath(project.Name), "The members are changed.")
}

func setGrant(c *call) error {
	grant := batch.Grant{Kind: batch.GrantKind(strings.ToLower(c.text("kind"))), Name: c.text("name")}
	if !slices.ContainsFunc(grantsOf(batch.Project{}), func(g granted) bool { return g.Kind == grant.Kind }) {
		return validate.Invalidf("/kind", "%s is not a kind of grant", batch.Quote(string(grant.Kind)))
	}
	project, err := c.App.SetGrant(c.Context(), c.Caller, c.PathParam("project"), grant, !c.flag("remove"))
	return c.finish(err, projectPath(project.Name), "The grants are changed.")
}
