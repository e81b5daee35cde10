package dashboard

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/server/internal/app"
)

const (
	sessionCookie = "sheaf_session_"
	noticeCookie  = "sheaf_notice_"
)

// Cookies ignore ports, so their names tell apart the installations on one host.
func (c *call) cookieName(kind string) string { return kind + c.App.DatabaseID() }

func (c *call) cookie(kind string) string {
	cookie, err := c.Request.Cookie(c.cookieName(kind))
	if err != nil {
		return ""
	}
	return cookie.Value
}

// setCookie removes the cookie if seconds is negative. Lax, and not Strict, lets a link in a message
// open its page; nothing is changed by a GET.
func (c *call) setCookie(kind, value string, seconds int) {
	r := c.Request
	cookie := http.Cookie{Name: c.cookieName(kind), Value: value, Path: "/ui", MaxAge: seconds, HttpOnly: true, SameSite: http.SameSiteLaxMode,
		Secure: r.TLS != nil || strings.HasPrefix(r.Header.Get("Origin"), "https://")}
	c.Header().Add("Set-Cookie", cookie.String())
}

func showSignIn(c *call) error {
	return c.render(http.StatusOK, "signin", "Sign in", c.next())
}

// next is where to go after signing in, which is never outside the dashboard.
func (c *call) next() string {
	next := c.text("next")
	// A browser takes a backslash for a slash and %2e for a dot, and drops tabs, which Parse refuses.
	where, err := url.Parse(next)
	if err != nil || !strings.HasPrefix(next, "/ui/") || strings.Contains(where.Path, `\`) || slices.Contains(strings.Split(where.Path, "/"), "..") {
		return "/ui/"
	}
	return next
}

func signIn(c *call) error {
	secret, err := c.App.SignIn(c.Context(), strings.TrimPrefix(c.text("token"), "\uFEFF"))
	if batch.CodeOf(err) == batch.CodeUnauthenticated {
		return batch.Errorf(batch.CodeForbidden, "that token is unknown or revoked, or its user is disabled; check that you pasted all of it")
	}
	if err == nil {
		c.setCookie(sessionCookie, secret, int(app.SessionLifetime.Seconds()))
	}
	return c.finish(err, c.next(), "")
}

func signOut(c *call) error {
	err := c.App.SignOut(c.Context(), c.cookie(sessionCookie))
	if err == nil {
		c.setCookie(sessionCookie, "", -1)
	}
	return c.finish(err, "/ui/signin", "You are signed out.")
}
