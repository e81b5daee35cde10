package dashboard

import (
	"cmp"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"example.com/sheaf/batch"
)

func userPath(name string) string    { return "/ui/users/" + url.PathEscape(name) }
func projectPath(name string) string { return "/ui/projects/" + url.PathEscape(name) }

func showAdmin(v *visit) (err error) {
	var view struct {
		Users    []batch.User
		Projects []batch.Project
		Queue    batch.Queue
	}
	view.Users, err = v.service.Users(v.ctx(), v.caller)
	if err != nil {
		return err
	}
	view.Projects, err = v.service.Projects(v.ctx(), v.caller)
	if err != nil {
		return err
	}
	view.Queue, err = v.service.Queue(v.ctx())
	return v.show(err, "admin", "Administration", view)
}

func setQueue(v *visit) error {
	queue, err := v.service.SetQueue(v.ctx(), v.caller, batch.QueueChange{Drained: new(v.flag("drained")), Reason: v.text("reason")})
	if queue.Drained {
		return v.finish(err, "/ui/admin", "The queue is drained.")
	}
	return v.finish(err, "/ui/admin", "The queue takes new batches again.")
}

func createUser(v *visit) error {
	user := batch.NewUser{Name: v.text("name"), Projects: v.values["projects"], Admin: v.flag("admin"), CredentialsSecret: v.text("credentials_secret")}
	if err := v.check(&user); err != nil {
		return err
	}
	_, err := v.service.CreateUser(v.ctx(), v.caller, user, v.text("key"))
	return v.finish(err, userPath(user.Name), "The user is created, and needs a token to sign in with.")
}

func showUser(v *visit) error { return v.showUser(nil) }

func (v *visit) showUser(created *batch.Token) error {
	user, err := v.service.User(v.ctx(), v.caller, v.name("user"))
	if err != nil {
		return err
	}
	tokens, err := v.service.Tokens(v.ctx(), v.caller, user.Name)
	slices.Reverse(tokens)
	return v.show(err, "user", user.Name, struct {
		batch.User
		Tokens  []batch.Token
		Created *batch.Token
	}{user, tokens, created})
}

func changeUser(v *visit) error {
	change := batch.UserChange{Admin: new(v.flag("admin")), Disabled: new(v.flag("disabled")), CredentialsSecret: new(v.text("credentials_secret"))}
	if err := v.check(&change); err != nil {
		return err
	}
	user, err := v.service.ChangeUser(v.ctx(), v.caller, v.name("user"), change)
	return v.finish(err, userPath(user.Name), "The user is changed.")
}

// createToken replies with a page and not a redirect, so that the token is in no cookie or address.
func createToken(v *visit) error {
	token := batch.NewToken{Name: v.text("name")}
	if err := v.check(&token); err != nil {
		return err
	}
	reply, err := v.service.CreateToken(v.ctx(), v.caller, v.name("user"), token, v.text("key"))
	if err != nil {
		return err
	}
	return v.showUser(&reply.Body)
}

func revokeToken(v *visit) error {
	err := v.service.RevokeToken(v.ctx(), v.caller, v.name("user"), v.id("token_id"))
	return v.finish(err, userPath(v.name("user")), "The token is revoked.")
}

func showProjects(v *visit) error {
	projects, err := v.service.Projects(v.ctx(), v.caller)
	return v.show(err, "projects", "Projects", projects)
}

// granted is the names of one kind that a project may use.
type granted struct {
	Kind  batch.GrantKind
	Names []string
}

func grantsOf(p batch.Project) []granted {
	return []granted{{batch.GrantSecret, p.Secrets}, {batch.GrantServiceAccount, p.ServiceAccounts}, {batch.GrantTier, p.Tiers}, {batch.GrantDedicated, p.Dedicated}}
}

func showProject(v *visit) error {
	project, err := v.service.Project(v.ctx(), v.caller, v.name("project"))
	limit := ""
	if project.SpendingLimit != nil {
		limit = strconv.FormatFloat(*project.SpendingLimit, 'f', -1, 64)
	}
	return v.show(err, "project", project.Name, struct {
		batch.Project
		Grants []granted
		Limit  string
	}{project, grantsOf(project), limit})
}

func (v *visit) spendingLimit() *float64 {
	text := v.text("spending_limit")
	if text == "" {
		return nil
	}
	limit, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsInf(limit, 0) || math.IsNaN(limit) {
		v.faults.Addf("/spending_limit", "must be a number, not %s", batch.Quote(text))
	}
	return &limit
}

func createProject(v *visit) error {
	project := batch.NewProject{Name: v.text("name"), Retention: batch.Duration(v.text("retention")), SpendingLimit: v.spendingLimit()}
	if err := v.check(&project); err != nil {
		return err
	}
	_, err := v.service.CreateProject(v.ctx(), v.caller, project, v.text("key"))
	return v.finish(err, projectPath(project.Name), "The project is created. Add its members next.")
}

// changeProject takes either a status or the settings.
func changeProject(v *visit) error {
	change := batch.ProjectChange{Status: batch.ProjectStatus(v.text("status"))}
	if change.Status == "" {
		change.Retention, change.SpendingLimit = new(batch.Duration(v.text("retention"))), v.spendingLimit()
		change.NoSpendingLimit = change.SpendingLimit == nil
	}
	if err := v.check(&change); err != nil {
		return err
	}
	if change.Retention != nil && !v.flag("delete_old") {
		if err := v.requireNoneDeleted(change); err != nil {
			return err
		}
	}
	project, err := v.service.ChangeProject(v.ctx(), v.caller, v.name("project"), change)
	return v.finish(err, projectPath(project.Name), "The project is "+cmp.Or(string(change.Status), "changed")+".")
}

// requireNoneDeleted refuses a new retention that would delete batches at once, and says how many.
func (v *visit) requireNoneDeleted(change batch.ProjectChange) error {
	project, err := v.service.DryRunProjectChange(v.ctx(), v.caller, v.name("project"), change)
	if err != nil || project.Retention == *change.Retention || *project.NPastRetention == 0 {
		return err
	}
	return batch.Invalidf("/retention", "is about to delete %d of the project's batches, with their logs and files; "+
		`to go on, tick "Delete the batches that are already older"`, *project.NPastRetention)
}

func setMember(v *visit) error {
	project, err := v.service.SetMember(v.ctx(), v.caller, v.name("project"), v.text("user"), !v.flag("remove"))
	return v.finish(err, projectPath(project.Name), "The members are changed.")
}

func setGrant(v *visit) error {
	grant := batch.Grant{Kind: batch.GrantKind(strings.ToLower(v.text("kind"))), Name: v.text("name")}
	if !slices.ContainsFunc(grantsOf(batch.Project{}), func(g granted) bool { return g.Kind == grant.Kind }) {
		return batch.Invalidf("/kind", "%s is not a kind of grant", batch.Quote(string(grant.Kind)))
	}
	project, err := v.service.SetGrant(v.ctx(), v.caller, v.name("project"), grant, !v.flag("remove"))
	return v.finish(err, projectPath(project.Name), "The grants are changed.")
}
