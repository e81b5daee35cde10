package api

import (
	"math"
	"net/http"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/server/internal/app"
)

// create handles a POST that makes something from a small body, under an optional Idempotency-Key.
func create[Request, Result any](c *call, do func(Request, string) (app.Reply[Result], error)) error {
	p := c.params()
	key := p.key()
	if p.err != nil {
		return p.err
	}
	request, err := readObject[Request](c)
	if err != nil {
		return err
	}
	reply, err := do(request, key)
	return answer(c, http.StatusCreated, reply, err)
}

func getMe(c *call) error { return c.ok(c.service.User(c.ctx, c.caller, c.caller.Name)) }

func getUser(c *call) error { return c.ok(c.service.User(c.ctx, c.caller, c.name("user"))) }

func listUsers(c *call) error {
	users, err := c.service.Users(c.ctx, c.caller)
	return c.ok(map[string]any{"users": users}, err)
}

func createUser(c *call) error {
	return create(c, func(user batch.NewUser, key string) (app.Reply[batch.User], error) {
		return c.service.CreateUser(c.ctx, c.caller, user, key)
	})
}

func changeUser(c *call) error {
	change, err := readObject[batch.UserChange](c)
	if err != nil {
		return err
	}
	return c.ok(c.service.ChangeUser(c.ctx, c.caller, c.name("user"), change))
}

func listTokens(c *call) error {
	tokens, err := c.service.Tokens(c.ctx, c.caller, c.name("user"))
	return c.ok(map[string]any{"tokens": tokens}, err)
}

func createToken(c *call) error {
	return create(c, func(token batch.NewToken, key string) (app.Reply[batch.Token], error) {
		return c.service.CreateToken(c.ctx, c.caller, c.name("user"), token, key)
	})
}

func revokeToken(c *call) error {
	p := c.params()
	id := p.number("the token id", c.name("token_id"), math.MaxInt64)
	if p.err != nil {
		return p.err
	}
	err := c.service.RevokeToken(c.ctx, c.caller, c.name("user"), id)
	if err == nil {
		c.writeHeader(http.StatusNoContent)
	}
	return err
}

func listProjects(c *call) error {
	projects, err := c.service.Projects(c.ctx, c.caller)
	return c.ok(map[string]any{"projects": projects}, err)
}

func getProject(c *call) error { return c.ok(c.service.Project(c.ctx, c.caller, c.name("project"))) }

func createProject(c *call) error {
	return create(c, func(project batch.NewProject, key string) (app.Reply[batch.Project], error) {
		return c.service.CreateProject(c.ctx, c.caller, project, key)
	})
}

func changeProject(c *call) error {
	p := c.params()
	dryRun := p.flag("dry_run")
	if p.err != nil {
		return p.err
	}
	change, err := readObject[batch.ProjectChange](c)
	if err != nil {
		return err
	}
	if dryRun {
		return c.ok(c.service.DryRunProjectChange(c.ctx, c.caller, c.name("project"), change))
	}
	return c.ok(c.service.ChangeProject(c.ctx, c.caller, c.name("project"), change))
}

func setMember(c *call) error {
	return c.ok(c.service.SetMember(c.ctx, c.caller, c.name("project"), c.name("user"), c.r.Method == http.MethodPut))
}

func setGrant(kind batch.GrantKind) handler {
	return func(c *call) error {
		grant := batch.Grant{Kind: kind, Name: c.name("name")}
		return c.ok(c.service.SetGrant(c.ctx, c.caller, c.name("project"), grant, c.r.Method == http.MethodPut))
	}
}
