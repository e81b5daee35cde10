package api

import (
	"math"
	"net/http"

	"example.com/sheaf/batch"
)

// readCreation reads a POST that makes something from a small body. The key is its Idempotency-Key, or "".
func readCreation[Body any](c *call) (body Body, key string, err error) {
	p := c.params()
	key = p.idempotencyKey()
	if p.err != nil {
		return body, "", p.err
	}
	body, err = readObject[Body](c)
	return body, key, err
}

func getMe(c *call) error { return c.ok(c.App.User(c.Context(), c.Caller, c.Caller.Name)) }

func getUser(c *call) error { return c.ok(c.App.User(c.Context(), c.Caller, c.PathParam("user"))) }

func listUsers(c *call) error {
	users, err := c.App.Users(c.Context(), c.Caller)
	return c.ok(map[string]any{"users": users}, err)
}

func createUser(c *call) error {
	user, key, err := readCreation[batch.NewUser](c)
	if err != nil {
		return err
	}
	reply, err := c.App.CreateUser(c.Context(), c.Caller, user, key)
	return sendReply(c, http.StatusCreated, reply, err)
}

func changeUser(c *call) error {
	change, err := readObject[batch.UserChange](c)
	if err != nil {
		return err
	}
	return c.ok(c.App.ChangeUser(c.Context(), c.Caller, c.PathParam("user"), change))
}

func listTokens(c *call) error {
	tokens, err := c.App.Tokens(c.Context(), c.Caller, c.PathParam("user"))
	return c.ok(map[string]any{"tokens": tokens}, err)
}

func createToken(c *call) error {
	token, key, err := readCreation[batch.NewToken](c)
	if err != nil {
		return err
	}
	reply, err := c.App.CreateToken(c.Context(), c.Caller, c.PathParam("user"), token, key)
	return sendReply(c, http.StatusCreated, reply, err)
}

func revokeToken(c *call) error {
	p := c.params()
	id := p.number("the token id", c.PathParam("token_id"), math.MaxInt64)
	if p.err != nil {
		return p.err
	}
	return c.noContent(c.App.RevokeToken(c.Context(), c.Caller, c.PathParam("user"), id))
}

func listProjects(c *call) error {
	projects, err := c.App.Projects(c.Context(), c.Caller)
	return c.ok(map[string]any{"projects": projects}, err)
}

func getProject(c *call) error {
	return c.ok(c.App.Project(c.Context(), c.Caller, c.PathParam("project")))
}

func createProject(c *call) error {
	project, key, err := readCreation[batch.NewProject](c)
	if err != nil {
		return err
	}
	reply, err := c.App.CreateProject(c.Context(), c.Caller, project, key)
	return sendReply(c, http.StatusCreated, reply, err)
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
		return c.ok(c.App.DryRunProjectChange(c.Context(), c.Caller, c.PathParam("project"), change))
	}
	return c.ok(c.App.ChangeProject(c.Context(), c.Caller, c.PathParam("project"), change))
}

// setMember adds a member for a PUT, and removes one for a DELETE.
func setMember(c *call) error {
	add := c.Request.Method == http.MethodPut
	return c.ok(c.App.SetMember(c.Context(), c.Caller, c.PathParam("project"), c.PathParam("user"), add))
}

// setGrant adds a grant for a PUT, and removes one for a DELETE.
func setGrant(kind batch.GrantKind) handler {
	return func(c *call) error {
		grant := batch.Grant{Kind: kind, Name: c.PathParam("name")}
		add := c.Request.Method == http.MethodPut
		return c.ok(c.App.SetGrant(c.Context(), c.Caller, c.PathParam("project"), grant, add))
	}
}
