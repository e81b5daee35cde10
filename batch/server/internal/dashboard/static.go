package dashboard

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"net/http"
	"sync"

	"github.com/go-chi/chi/v5"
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
	// During an upgrade, a page from one server may ask another for a file. The browser must not keep
	// that other version under this address.
	if chi.URLParam(r, "version") == staticVersion() {
		w.Header().Set("Cache-Control", "public, max-age=31536000, immutable")
	}
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Content-Security-Policy", contentPolicy)
	http.ServeFileFS(w, r, embedded, "static/"+chi.URLParam(r, "name"))
}
