package client

import (
	"context"
	"fmt"
	"net/http"

	"example.com/sheaf/batch"
)

// Me returns the user whose token the client has.
func (c *Client) Me(ctx context.Context) (batch.User, error) {
	return call[batch.User](ctx, c, get("me"))
}

// Users returns every user.
func (c *Client) Users(ctx context.Context) ([]batch.User, error) {
	return list[batch.User](ctx, c, "users")
}

// User returns one user.
func (c *Client) User(ctx context.Context, name string) (batch.User, error) {
	return call[batch.User](ctx, c, get("users", name))
}

// CreateUser makes a user, who has no token yet.
func (c *Client) CreateUser(ctx context.Context, user batch.NewUser, options ...Option) (batch.User, error) {
	return call[batch.User](ctx, c, post("users").withJSON(user).with(options...))
}

// ChangeUser changes the fields that are set.
func (c *Client) ChangeUser(ctx context.Context, name string, change batch.UserChange) (batch.User, error) {
	return call[batch.User](ctx, c, patch("users", name).withJSON(change))
}

// Tokens returns a user's tokens, without their secret text.
func (c *Client) Tokens(ctx context.Context, user string) ([]batch.Token, error) {
	reply, err := call[struct{ Tokens []batch.Token }](ctx, c, get("users", user, "tokens"))
	return reply.Tokens, err
}

// CreateToken makes a token. No other call returns its secret text.
func (c *Client) CreateToken(
	ctx context.Context, user string, token batch.NewToken, options ...Option,
) (batch.Token, error) {
	return call[batch.Token](ctx, c, post("users", user, "tokens").withJSON(token).with(options...))
}

// RevokeToken ends a token at once.
func (c *Client) RevokeToken(ctx context.Context, user string, tokenID int64) error {
	return c.do(ctx, del("users", user, "tokens", tokenID))
}

// Projects returns the projects that the caller sees.
func (c *Client) Projects(ctx context.Context) ([]batch.Project, error) {
	return list[batch.Project](ctx, c, "projects")
}

// Project returns one project.
func (c *Client) Project(ctx context.Context, name string) (batch.Project, error) {
	return call[batch.Project](ctx, c, get("projects", name))
}

// CreateProject makes a project.
func (c *Client) CreateProject(
	ctx context.Context, project batch.NewProject, options ...Option,
) (batch.Project, error) {
	return call[batch.Project](ctx, c, post("projects").withJSON(project).with(options...))
}

// ChangeProject changes the fields that are set.
func (c *Client) ChangeProject(ctx context.Context, name string, change batch.ProjectChange) (batch.Project, error) {
	return call[batch.Project](ctx, c, patch("projects", name).withJSON(change))
}

// DryRunProjectChange checks a change and returns the project as it still is. For a retention, its
// NPastRetention says how many batches the change would delete.
func (c *Client) DryRunProjectChange(
	ctx context.Context, name string, change batch.ProjectChange,
) (batch.Project, error) {
	return call[batch.Project](ctx, c, patch("projects", name).withJSON(change).flag("dry_run", true))
}

// AddMember puts a user in a project.
func (c *Client) AddMember(ctx context.Context, project, user string) (batch.Project, error) {
	return call[batch.Project](ctx, c, put("projects", project, "members", user))
}

// RemoveMember takes a user out of a project.
func (c *Client) RemoveMember(ctx context.Context, project, user string) (batch.Project, error) {
	return call[batch.Project](ctx, c, del("projects", project, "members", user))
}

// AddGrant lets a project's jobs use a secret, a service account, a tier or a set of dedicated nodes.
func (c *Client) AddGrant(ctx context.Context, project string, grant batch.Grant) (batch.Project, error) {
	return c.setGrant(ctx, http.MethodPut, project, grant)
}

// RemoveGrant takes a grant away from new jobs.
func (c *Client) RemoveGrant(ctx context.Context, project string, grant batch.Grant) (batch.Project, error) {
	return c.setGrant(ctx, http.MethodDelete, project, grant)
}

var grantRoutes = map[batch.GrantKind]string{
	batch.GrantSecret:         "secrets",
	batch.GrantServiceAccount: "service_accounts",
	batch.GrantTier:           "tiers",
	batch.GrantDedicated:      "dedicated",
}

func (c *Client) setGrant(ctx context.Context, method, project string, grant batch.Grant) (batch.Project, error) {
	route, ok := grantRoutes[grant.Kind]
	if !ok {
		return batch.Project{}, fmt.Errorf("%q is no kind of grant", grant.Kind)
	}
	return call[batch.Project](ctx, c, newRequest(method, "projects", project, route, grant.Name))
}
