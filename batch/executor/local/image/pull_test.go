package image

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/compression"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/klauspost/compress/zstd"

	"example.com/sheaf/batch/executor/local/image/imagetest"
)

func TestPullGivesFilesEnvironmentAndDigest(t *testing.T) {
	registry := newRegistry(t)
	pushed := registry.Push("tools:1", []string{"A=b", "broken", "PATH=/bin"}, file{Path: "data/x", Content: "one"})
	image := get(t, open(t, testConfig(t)), pushed.Name, asUser)
	if image.Digest != pushed.Digest || !slices.Equal(image.Env, []string{"A=b", "PATH=/bin"}) {
		t.Errorf("got digest %s and environment %q", image.Digest, image.Env)
	}
	if got := read(t, image, "data/x"); got != "one" {
		t.Errorf("the file holds %q", got)
	}
}

func TestCachedImagesWorkOffline(t *testing.T) {
	registry := newRegistry(t)
	pushed := registry.Push("tools:1", nil, file{Path: "x"})
	config := testConfig(t)
	get(t, open(t, config), pushed.Name, asUser).Release()
	registry.Stop()

	c := open(t, config)
	before := registry.Requests()
	get(t, c, pushed.Pinned, asUser)
	if registry.Requests() != before {
		t.Error("the registry was asked about a cached digest")
	}
	if image := get(t, c, pushed.Name, asUser); image.Digest != pushed.Digest {
		t.Errorf("the tag gave %s", image.Digest)
	}
	refused(t, c, registry.Host+"/tools:2", asUser, "cannot be reached")
}

func TestCheckName(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("a", 64)
	good := []string{"ubuntu", "ubuntu:24.04", "quay.io/biocontainers/bwa:0.7.17--h5bf99c6_8", "localhost:5000/a/b",
		"ubuntu" + digest, "ubuntu:24.04" + digest}
	for _, name := range good {
		check(t, CheckName(name))
	}
	bad := []string{"", "Ubuntu", "ubuntu:", "ubuntu 24", "docker://ubuntu", "https://quay.io/a", "a@sha256:abc",
		"quay.io/a/../b", "quay.io/a:..", "/data/tool.sif", "quay.io/", "user:password@quay.io/a"}
	for _, name := range bad {
		if CheckName(name) == nil {
			t.Errorf("%q was accepted", name)
		}
	}
}

func TestTagFallsBackOnlyIfTheRegistryIsUnavailable(t *testing.T) {
	fallsBack := map[int]bool{503: true, 429: true, 404: false, 403: false, 401: false}
	for status, want := range fallsBack {
		t.Run(strconv.Itoa(status), func(t *testing.T) {
			registry := newRegistry(t)
			pushed := registry.Push("tools:1", nil, file{Path: "x"})
			c := open(t, testConfig(t))
			get(t, c, pushed.Name, asUser)
			answerWith(registry, "/manifests/", status)
			if want {
				get(t, c, pushed.Name, asUser)
				return
			}
			refused(t, c, pushed.Name, asUser, strconv.Itoa(status))
			registry.Stop()
			refused(t, c, pushed.Name, asAdmin, "cannot be reached")
		})
	}
}

func TestTagFallsBackIfTheRegistryIsSilent(t *testing.T) {
	registry := newRegistry(t)
	pushed := registry.Push("tools:1", nil, file{Path: "x"})
	c := open(t, testConfig(t))
	get(t, c, pushed.Name, asUser)
	registry.Intercept(func(_ http.ResponseWriter, r *http.Request, _ http.Handler) { <-r.Context().Done() })
	c.limits.recheck = 20 * time.Millisecond
	c.limits.stall = time.Hour
	get(t, c, pushed.Name, asUser)
}

func TestMovedTagNeverGivesItsOldImage(t *testing.T) {
	registry := newRegistry(t)
	c := open(t, testConfig(t))
	first := registry.Push("tools:1", nil, file{Path: "x", Content: "first"})
	get(t, c, first.Name, asUser)
	registry.Push("tools:1", nil, file{Path: "x", Content: "second"})
	if got := read(t, get(t, c, first.Name, asUser), "x"); got != "second" {
		t.Errorf("the tag gave the %s image", got)
	}
	if got := read(t, get(t, c, first.Pinned, asUser), "x"); got != "first" {
		t.Errorf("the first digest gave the %s image", got)
	}
	registry.Push("tools:1", nil, file{Path: "x", Content: "third"})
	answerWith(registry, "/blobs/", http.StatusServiceUnavailable)
	refused(t, c, first.Name, asUser, "503")
}

func TestUnchangedTagIsCheckedWithoutFetchingItsManifest(t *testing.T) {
	registry := newRegistry(t)
	pushed := registry.Push("tools:1", nil, file{Path: "x"})
	c := open(t, testConfig(t))
	get(t, c, pushed.Name, asUser)
	registry.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodGet && r.URL.Path != "/v2/" {
			t.Errorf("%s was fetched", r.URL.Path)
		}
		next.ServeHTTP(w, r)
	})
	_, err := c.Get(t.Context(), Request{Name: pushed.Name, Pulling: func() { t.Error("a pull was reported") }})
	check(t, err)
}

func TestPlatformIsChosenOrRefused(t *testing.T) {
	registry := newRegistry(t)
	ours := imagetest.Build(t, nil, []file{{Path: "x", Content: "ours"}})
	config, err := ours.ConfigFile()
	check(t, err)
	config = config.DeepCopy()
	config.Architecture = "mips"
	other, err := mutate.ConfigFile(ours, config)
	check(t, err)
	otherOnly := mutate.AppendManifests(empty.Index,
		mutate.IndexAddendum{Add: other, Descriptor: v1.Descriptor{Platform: config.Platform()}})
	both := mutate.AppendManifests(otherOnly,
		mutate.IndexAddendum{Add: ours, Descriptor: v1.Descriptor{Platform: &platform}})

	c := open(t, testConfig(t))
	refused(t, c, registry.PushImage("other:1", other).Name, asUser, "linux/mips")
	refused(t, c, registry.PushImage("other:2", otherOnly).Name, asUser, "linux/mips")
	pushed := registry.PushImage("both:1", both)
	image := get(t, c, pushed.Name, asUser)
	if image.Digest != pushed.Digest || read(t, image, "x") != "ours" {
		t.Errorf("got %s, want the index %s", image.Digest, pushed.Digest)
	}

	downloads := registry.Downloads()
	alone := get(t, c, registry.PushImage("both:ours", ours).Name, asUser)
	if alone.Root != image.Root || registry.Downloads() != downloads {
		t.Error("the same image was pulled again under another name")
	}
	registry.Stop()
	get(t, c, pushed.Pinned, asUser)
}

// pushLayer pushes an image of one layer, and returns its name and the layer's digest.
func pushLayer(
	t *testing.T, registry *imagetest.Registry, archive []byte, with compression.Compression,
) (string, string) {
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive)), nil }
	layer, err := tarball.LayerFromOpener(open, tarball.WithCompression(with))
	check(t, err)
	image, err := mutate.AppendLayers(imagetest.Build(t, nil), layer)
	check(t, err)
	digest, err := layer.Digest()
	check(t, err)
	return registry.PushImage("tools:1", image).Name, digest.String()
}

// changeBlob makes a registry send other bytes for a blob, under the headers of the real one.
func changeBlob(registry *imagetest.Registry, digest string, send func(http.ResponseWriter, *http.Request, []byte)) {
	registry.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if !strings.HasSuffix(r.URL.Path, digest) {
			next.ServeHTTP(w, r)
			return
		}
		recorder := httptest.NewRecorder()
		next.ServeHTTP(recorder, r)
		w.Header().Set("Content-Length", strconv.Itoa(recorder.Body.Len()))
		send(w, r, recorder.Body.Bytes())
	})
}

func TestDamagedLayersLeaveNothing(t *testing.T) {
	var numbers strings.Builder
	for i := range 2000 {
		fmt.Fprintln(&numbers, i*i)
	}
	archive := imagetest.Archive(t, file{Path: "x", Content: numbers.String()})
	encoder, err := zstd.NewWriter(nil)
	check(t, err)
	otherArchive := encoder.EncodeAll(imagetest.Archive(t, file{Path: "other"}), nil)

	cases := []struct {
		name        string
		compression compression.Compression
		damage      func(blob []byte) []byte
		cause       string
	}{
		{"a changed byte that gzip ignores", compression.GZip, func(b []byte) []byte { b[4]++; return b }, "checksum"},
		{"half a download", compression.GZip, func(b []byte) []byte { return b[:len(b)/2] }, "closed the connection"},
		{"another archive, cut short", compression.ZStd, func([]byte) []byte { return otherArchive }, "cannot pull"},
	}
	for _, test := range cases {
		t.Run(test.name, func(t *testing.T) {
			registry := newRegistry(t)
			name, digest := pushLayer(t, registry, archive, test.compression)
			changeBlob(registry, digest, func(w http.ResponseWriter, _ *http.Request, blob []byte) {
				_, _ = w.Write(test.damage(blob))
			})
			c := open(t, testConfig(t))
			refused(t, c, name, asUser, test.cause)
			if left := count(t, c, imagesDir) + count(t, c, stagingDir) + count(t, c, trashDir); left != 0 {
				t.Errorf("%d folders are left", left)
			}
			registry.Intercept(nil)
			if read(t, get(t, c, name, asUser), "x") != numbers.String() {
				t.Error("the next pull gave other content")
			}
		})
	}
}

func TestStalledDownloadEnds(t *testing.T) {
	registry := newRegistry(t)
	name, digest := pushLayer(t, registry, imagetest.Archive(t, file{Path: "x"}), compression.GZip)
	changeBlob(registry, digest, func(w http.ResponseWriter, r *http.Request, blob []byte) {
		_, _ = w.Write(blob[:len(blob)/2])
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	c := open(t, testConfig(t))
	c.limits.stall = 300 * time.Millisecond
	refused(t, c, name, asUser, "did not answer in time")
}

func TestEndlessRepliesAreRefused(t *testing.T) {
	cases := map[string]http.HandlerFunc{
		"redirects too many times": func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, r.URL.Path, http.StatusFound)
		},
		"larger than": func(w http.ResponseWriter, _ *http.Request) {
			_, _ = w.Write(make([]byte, maxDocumentBytes+1))
		},
	}
	for cause, reply := range cases {
		registry := newRegistry(t)
		registry.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
			if strings.Contains(r.URL.Path, "/manifests/") {
				reply(w, r)
			}
		})
		refused(t, open(t, testConfig(t)), registry.Host+"/tools:1", asUser, cause)
	}
}

func TestURLSecretsAreRemoved(t *testing.T) {
	got := withoutURLSecrets(`Get "https://me:secret@store.test/blob?signature=secret": EOF`)
	if want := `Get "https://store.test/blob": EOF`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
