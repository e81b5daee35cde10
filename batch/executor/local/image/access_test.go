package image

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"example.com/sheaf/batch/executor/local/image/imagetest"
)

func TestImagePulledWithALoginIsOnlyForAdministrators(t *testing.T) {
	registry := newRegistry(t)
	registry.RequireLogin()
	pushed := registry.Push("private:1", nil, file{Path: "x"})
	c := open(t, testConfig(t))
	refused(t, c, pushed.Name, asAdmin, "needs a login")

	imagetest.UseLogins(t, registry)
	names := []string{pushed.Name, pushed.Pinned}
	for _, name := range names {
		get(t, c, name, asAdmin)
		refused(t, c, name, asUser, "only administrators")
	}
	registry.Stop()
	for _, name := range names {
		refused(t, c, name, asUser, "cannot be reached")
		get(t, c, name, asAdmin)
	}
}

func TestImageThatNeededNoLoginIsShared(t *testing.T) {
	registry := newRegistry(t)
	imagetest.UseLogins(t, registry)
	pushed := registry.Push("public:1", nil, file{Path: "x"})
	c := open(t, testConfig(t))
	get(t, c, pushed.Name, asAdmin)
	registry.Stop()
	get(t, c, pushed.Name, asUser)
	get(t, c, pushed.Pinned, asUser)
}

func TestImageWhoseLayersNeededALoginIsNotShared(t *testing.T) {
	registry := newRegistry(t)
	imagetest.UseLogins(t, registry)
	registry.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if imagetest.IsDownload(r) && r.Header.Get("Authorization") == "" {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
	pushed := registry.Push("private:1", nil, file{Path: "x"})
	c := open(t, testConfig(t))
	// The second request needs no layers, so it succeeds without a login.
	for range 2 {
		get(t, c, pushed.Name, asAdmin)
		refused(t, c, pushed.Name, asUser, "403")
		refused(t, c, pushed.Pinned, asUser, "403")
	}
}

func TestCopyOfAManifestGivesNoRightToCachedFiles(t *testing.T) {
	private, public := newRegistry(t), newRegistry(t)
	private.RequireLogin()
	imagetest.UseLogins(t, private)
	built := imagetest.Build(t, nil, []file{{Path: "first"}}, []file{{Path: "second"}})
	original, copied := private.PushImage("tools:1", built), public.PushImage("tools:1", built)
	manifest, err := built.Manifest()
	check(t, err)
	lastLayer := manifest.Layers[1].Digest.String()
	c := open(t, testConfig(t))
	image := get(t, c, original.Name, asAdmin)

	changeBlob(public, lastLayer, func(w http.ResponseWriter, _ *http.Request, blob []byte) {
		_, _ = w.Write(make([]byte, len(blob)))
	})
	refused(t, c, copied.Name, asUser, "checksum")
	answerWith(public, lastLayer, http.StatusNotFound)
	refused(t, c, copied.Name, asUser, "404")
	get(t, c, copied.Name, asAdmin)
	refused(t, c, copied.Pinned, asUser, "404")

	public.Intercept(nil)
	if get(t, c, copied.Name, asUser).Root != image.Root {
		t.Error("a whole copy was unpacked again")
	}
	refused(t, c, original.Pinned, asUser, "401")
}

func TestUnreadableLoginsAreReportedWithoutTheirPath(t *testing.T) {
	registry := newRegistry(t)
	registry.RequireLogin()
	check(t, os.WriteFile(filepath.Join(os.Getenv("DOCKER_CONFIG"), "config.json"), []byte("{broken"), 0o600))
	refused(t, open(t, testConfig(t)), registry.Host+"/tools:1", asAdmin, errLogins.Error())
}

func TestUsersObeyTheAddressRulesEvenForCachedImages(t *testing.T) {
	registry := newRegistry(t)
	pushed := registry.Push("tools:1", nil, file{Path: "x"})
	config := testConfig(t)
	allowing := open(t, config)
	config.Allow = nil
	c := open(t, config)
	refused(t, c, pushed.Name, asUser, "callbacks.allow")
	if registry.Requests() != 0 {
		t.Error("the registry was contacted")
	}
	get(t, c, pushed.Name, asAdmin)
	get(t, allowing, pushed.Name, asUser)
	refused(t, c, pushed.Name, asUser, "callbacks.allow")
	refused(t, c, pushed.Pinned, asUser, "callbacks.allow")
}

func TestEveryConnectionOfAUserObeysTheAddressRules(t *testing.T) {
	// Each case sends part of the pull to the test's second server, at the given URL.
	cases := map[string]func(w http.ResponseWriter, r *http.Request, elsewhere string) (answered bool){
		"token service": func(w http.ResponseWriter, r *http.Request, elsewhere string) bool {
			if r.Header.Get("Authorization") == "Bearer granted" {
				return false
			}
			w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm="%s/token"`, elsewhere))
			w.WriteHeader(http.StatusUnauthorized)
			return true
		},
		"redirect": func(w http.ResponseWriter, r *http.Request, elsewhere string) bool {
			if !imagetest.IsDownload(r) {
				return false
			}
			http.Redirect(w, r, elsewhere+r.URL.Path, http.StatusTemporaryRedirect)
			return true
		},
		"foreign layer": func(w http.ResponseWriter, r *http.Request, _ string) bool {
			if !strings.HasSuffix(r.URL.Path, layerDigest(t).String()) {
				return false
			}
			w.WriteHeader(http.StatusNotFound)
			return true
		},
	}
	for name, answer := range cases {
		t.Run(name, func(t *testing.T) {
			registry, second := newRegistry(t), newRegistry(t)
			elsewhere := "http://" + strings.Replace(second.Host, "127.0.0.1", "second.test", 1)
			layerURL := elsewhere + "/v2/tools/blobs/" + layerDigest(t).String()
			layer := mutate.Addendum{Layer: oneLayer(t), URLs: []string{layerURL}}
			built, err := mutate.Append(imagetest.Build(t, nil), layer)
			check(t, err)
			pushed := registry.PushImage("tools:1", built)
			second.PushImage("tools:1", built)
			registry.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				if !answer(w, r, elsewhere) {
					next.ServeHTTP(w, r)
				}
			})
			second.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				if r.URL.Path == "/token" {
					fmt.Fprint(w, `{"token": "granted"}`)
					return
				}
				next.ServeHTTP(w, r)
			})

			c := open(t, testConfig(t))
			c.rules.Allow = []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}
			c.rules.Resolve = func(context.Context, string) ([]netip.Addr, error) {
				return []netip.Addr{netip.MustParseAddr("127.0.0.2")}, nil
			}
			c.rules.Dial = func(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
				return new(net.Dialer).DialContext(ctx, "tcp", fmt.Sprintf("127.0.0.1:%d", to.Port()))
			}
			refused(t, c, pushed.Name, asUser, "callbacks.allow")
			if second.Requests() != 0 {
				t.Error("the refused address was contacted")
			}
			c.rules.Allow = imagetest.Loopback
			get(t, c, pushed.Name, asUser)
		})
	}
}

func oneLayer(t *testing.T) v1.Layer {
	layers, err := imagetest.Build(t, nil, []file{{Path: "x"}}).Layers()
	check(t, err)
	return layers[0]
}

func layerDigest(t *testing.T) v1.Hash {
	digest, err := oneLayer(t).Digest()
	check(t, err)
	return digest
}

func TestOnlyAdministratorsUseAProxyOrWhatCameThroughIt(t *testing.T) {
	registry, proxy := newRegistry(t), newRegistry(t)
	registry.Stop()
	proxy.Push("tools:1", nil, file{Path: "x"})
	// The proxy answers for the registry itself, and opens no tunnels.
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodConnect {
			w.WriteHeader(http.StatusMethodNotAllowed)
			return
		}
		next.ServeHTTP(w, r)
	})
	c := open(t, testConfig(t))
	c.proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: proxy.Host})
	name := registry.Host + "/tools:1"
	get(t, c, name, asAdmin)
	refused(t, c, name, asUser, "cannot be reached")
}
