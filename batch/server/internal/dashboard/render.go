package dashboard

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"embed"
	"fmt"
	"html/template"
	"io/fs"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/go-chi/chi/v5"

	"example.com/sheaf/batch/server/internal/app"
)

//go:embed templates static examples
var embedded embed.FS

// staticVersion is in the address of each static file, so that browsers may keep it for good.
var staticVersion = sync.OnceValue(func() string {
	digest := sha256.New()
	names, _ := fs.Glob(embedded, "static/*")
	for _, name := range names {
		content, _ := embedded.ReadFile(name)
		digest.Write(content)
	}
	return fmt.Sprintf("%.6x", digest.Sum(nil))
})

func serveStatic(w http.ResponseWriter, r *http.Request) {
	// During an upgrade a page of one server may ask another, whose file must not be kept under that address.
	if chi.URLParam(r, "version") == staticVersion() {
		w.Header().Set("Cache-Control", "public, max-age=31536000, immutable")
	}
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Content-Security-Policy", contentPolicy)
	http.ServeFileFS(w, r, embedded, "static/"+chi.URLParam(r, "name"))
}

var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(functions).ParseFS(embedded, "templates/*.html"))
})

// page is what every template is given.
type page struct {
	Title, Notice string
	// Section is the first segment of the path after /ui/.
	Section string
	Caller  *app.Caller
	Data    any
	Query   url.Values
	path    string
}

// Key makes a form safe to send twice.
func (page) Key() string { return rand.Text() }

// With is this page's address with some parameters set or, where the value is empty, removed.
func (p page) With(namesAndValues ...any) string {
	query := url.Values{}
	maps.Copy(query, p.Query)
	for i := 0; i+1 < len(namesAndValues); i += 2 {
		name, value := fmt.Sprint(namesAndValues[i]), namesAndValues[i+1]
		if cursor, ok := value.(*string); ok {
			value = *cursor
		}
		query.Set(name, fmt.Sprint(value))
		if query.Get(name) == "" {
			query.Del(name)
		}
	}
	return strings.TrimSuffix(p.path+"?"+query.Encode(), "?")
}

// render replies with a template, which is a whole page unless a script asked for a part of one.
func (c *call) render(status int, name, title string, data any) error {
	p := page{Title: title, Caller: c.Caller, Data: data, Query: c.values, path: c.Request.URL.EscapedPath()}
	p.Section, _, _ = strings.Cut(strings.TrimPrefix(strings.TrimPrefix(p.path, "/ui"), "/"), "/")
	if notice := c.cookie(noticeCookie); notice != "" && !c.fromScript() {
		p.Notice, _ = url.QueryUnescape(notice)
		c.setCookie(noticeCookie, "", -1)
	}
	var html bytes.Buffer
	if err := templates().ExecuteTemplate(&html, name, p); err != nil {
		return err
	}
	return c.Send(status, "text/html; charset=utf-8", html.Bytes())
}

// show replies with a page, unless reading its data failed.
func (c *call) show(err error, name, title string, data any) error {
	if err != nil {
		return err
	}
	return c.render(http.StatusOK, name, title, data)
}
