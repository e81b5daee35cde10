package image

import (
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/sheaf/batch/executor/local/image/imagetest"
)

type file = imagetest.File

const (
	asAdmin = true
	asUser  = false
)

// newRegistry also makes sure that the test sees none of the machine's logins.
func newRegistry(t *testing.T) *imagetest.Registry {
	imagetest.UseLogins(t)
	return imagetest.NewRegistry(t)
}

func testConfig(t *testing.T) Config {
	return Config{Dir: filepath.Join(t.TempDir(), "cache"), MaxBytes: 64 << 20, Allow: imagetest.Loopback}
}

// open returns a cache that remembers no result, so that every request shows what a new pull does.
func open(t *testing.T, config Config) *Cache {
	t.Helper()
	c, err := Open(config, slog.New(slog.DiscardHandler))
	check(t, err)
	c.limits.rememberTag = 0
	c.limits.rememberFailure = 0
	c.limits.recheck = c.limits.stall
	c.limits.retryDelay = time.Millisecond
	return c
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func get(t *testing.T, c *Cache, name string, admin bool) *Image {
	t.Helper()
	image, err := c.Get(t.Context(), Request{Name: name, Admin: admin})
	check(t, err)
	t.Cleanup(image.Release)
	return image
}

// refused checks that a request fails with an error that names the image and the cause, and no secret.
func refused(t *testing.T, c *Cache, name string, admin bool, cause string) {
	t.Helper()
	image, err := c.Get(t.Context(), Request{Name: name, Admin: admin})
	if err == nil {
		image.Release()
		t.Fatalf("got %s, want an error with %q", name, cause)
	}
	message := err.Error()
	if !strings.Contains(message, name) || !strings.Contains(message, cause) {
		t.Errorf("the error is %q, want the image's name and %q", message, cause)
	}
	if strings.Contains(message, c.store.dir) || strings.Contains(message, imagetest.Password) {
		t.Errorf("the error reveals too much: %s", message)
	}
}

func read(t *testing.T, image *Image, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(image.Root, name))
	check(t, err)
	return string(content)
}

func count(t *testing.T, c *Cache, folder string) int {
	t.Helper()
	entries, err := os.ReadDir(c.store.path(folder))
	check(t, err)
	return len(entries)
}

// answerWith makes a registry turn down every request whose path holds part.
func answerWith(registry *imagetest.Registry, part string, status int) {
	registry.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.Contains(r.URL.Path, part) {
			w.WriteHeader(status)
			return
		}
		next.ServeHTTP(w, r)
	})
}
