package dashboard

import (
	"slices"

	"example.com/sheaf/batch"
)

func createUser(c *call) error {
	user := batch.NewUser{
		Name:              c.text("name"),
		Projects:          c.values["projects"],
		Admin:             c.flag("admin"),
		CredentialsSecret: c.text("credentials_secret"),
	}
	if err := c.validate(&user); err != nil {
		return err
	}
	_, err := c.App.CreateUser(c.Context(), c.Caller, user, c.text("key"))
	return c.redirectOnSuccess(err, userPath(user.Name), "The user is created, and needs a token to sign in with.")
}

func showUser(c *call) error { return c.showUser(nil) }

// showUser also shows the token that has just been created, if there is one.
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
	}{User: user, Tokens: tokens, Created: created})
}

func changeUser(c *call) error {
	change := batch.UserChange{
		Admin:             new(c.flag("admin")),
		Disabled:          new(c.flag("disabled")),
		CredentialsSecret: new(c.text("credentials_secret")),
	}
	if err := c.validate(&change); err != nil {
		return err
	}
	user, err := c.App.ChangeUser(c.Context(), c.Caller, c.PathParam("user"), change)
	return c.redirectOnSuccess(err, userPath(user.Name), "The user is changed.")
}

// createToken replies with a page and not a redirect, so that the token is in no cookie or address.
func createToken(c *call) error {
	token := batch.NewToken{Name: c.text("name")}
	if err := c.validate(&token); err != nil {
		return err
	}
	reply, err := c.App.CreateToken(c.Context(), c.Caller, c.PathParam("user"), token, c.text("key"))
	if err != nil {
		return err
	}
	return c.showUser(&reply.Body)
}

func revokeToken(c *call) error {
	err := c.App.RevokeToken(c.Context(), c.Caller, c.PathParam("user"), c.pathID("token_id"))
	return c.redirectOnSuccess(err, userPath(c.PathParam("user")), "The token is revoked.")
}
