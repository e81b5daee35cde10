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
func (v *visit) cookieName(kind string) string { return kind + v.service.DatabaseID() }

func (v *visit) cookie(kind string) string {
	cookie, err := v.Request().Cookie(v.cookieName(kind))
	if err != nil {
		return ""
	}
	return cookie.Value
}

// setCookie removes the cookie if seconds is negative. Lax, and not Strict, lets a link in a message
// open its page; nothing is changed by a GET.
func (v *visit) setCookie(kind, value string, seconds int) {
	r := v.Request()
	cookie := http.Cookie{Name: v.cookieName(kind), Value: value, Path: "/ui", MaxAge: seconds, HttpOnly: true, SameSite: http.SameSiteLaxMode,
		Secure: r.TLS != nil || strings.HasPrefix(r.Header.Get("Origin"), "https://")}
	v.Header().Add("Set-Cookie", cookie.String())
}

func showSignIn(v *visit) error {
	return v.render(http.StatusOK, "signin", "Sign in", v.next())
}

// next is where to go after signing in, which is never outside the dashboard.
func (v *visit) next() string {
	next := v.text("next")
	// A browser takes a backslash for a slash and %2e for a dot, and drops tabs, which Parse refuses.
	where, err := url.Parse(next)
	if err != nil || !strings.HasPrefix(next, "/ui/") || strings.Contains(where.Path, `\`) || slices.Contains(strings.Split(where.Path, "/"), "..") {
		return "/ui/"
	}
	return next
}

func signIn(v *visit) error {
	secret, err := v.service.SignIn(v.ctx(), strings.TrimPrefix(v.text("token"), "\uFEFF"))
	if batch.CodeOf(err) == batch.CodeUnauthenticated {
		return batch.Errorf(batch.CodeForbidden, "that token is unknown or revoked, or its user is disabled; check that you pasted all of it")
	}
	if err == nil {
		v.setCookie(sessionCookie, secret, int(app.SessionLifetime.Seconds()))
	}
	return v.finish(err, v.next(), "")
}

func signOut(v *visit) error {
	err := v.service.SignOut(v.ctx(), v.cookie(sessionCookie))
	if err == nil {
		v.setCookie(sessionCookie, "", -1)
	}
	return v.finish(err, "/ui/signin", "You are signed out.")
}
