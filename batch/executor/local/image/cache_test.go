package image

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/sheaf/batch/executor/local/image/imagetest"
)

// startPull returns once the request waits for a download. Its result arrives on the channel.
func startPull(ctx context.Context, t *testing.T, c *Cache, name string) <-chan error {
	t.Helper()
	pulling := make(chan struct{})
	result := make(chan error, 1)
	go func() {
		image, err := c.Get(ctx, Request{Name: name, Pulling: func() { close(pulling) }})
		if err == nil {
			image.Release()
		}
		result <- err
	}()
	select {
	case <-pulling:
	case err := <-result:
		t.Fatalf("the request did not wait: %v", err)
	}
	return result
}

func TestManyRequestsOnTwoServersCauseOnePull(t *testing.T) {
	registry := newRegistry(t)
	pushed := registry.Push("tools:1", nil, file{Path: "x"})
	config := testConfig(t)
	servers := []*Cache{open(t, config), open(t, config)}
	arrived, release := registry.Hold()
	var results []<-chan error
	for _, c := range servers {
		c.limits.rememberTag = time.Hour
		for range 500 {
			results = append(results, startPull(t.Context(), t, c, pushed.Name))
		}
	}
	<-arrived
	release()
	for _, result := range results {
		check(t, <-result)
	}
	get(t, servers[0], pushed.Name, asUser)
	// Each server greets the registry and fetches the manifest. One fetches the configuration and the layer.
	if registry.Requests() != 6 || registry.Downloads() != 2 {
		t.Errorf("there were %d requests, with %d downloads", registry.Requests(), registry.Downloads())
	}
}

func TestFailureIsRemembered(t *testing.T) {
	registry := newRegistry(t)
	c := open(t, testConfig(t))
	c.limits.rememberFailure = time.Hour
	refused(t, c, registry.Host+"/tools:1", asUser, "does not have it")
	before := registry.Requests()
	refused(t, c, registry.Host+"/tools:1", asUser, "does not have it")
	if registry.Requests() != before {
		t.Error("the registry was asked again")
	}
}

func TestCancelAffectsOnlyItsOwnRequest(t *testing.T) {
	for _, scenario := range []string{"same server", "other server", "later request"} {
		t.Run(scenario, func(t *testing.T) {
			registry := newRegistry(t)
			pushed := registry.Push("tools:1", nil, file{Path: "x"})
			config := testConfig(t)
			c := open(t, config)
			c.limits.rememberFailure = time.Hour
			arrived, release := registry.Hold()
			ctx, cancel := context.WithCancel(t.Context())
			first := startPull(ctx, t, c, pushed.Name)
			<-arrived
			var second <-chan error
			switch scenario {
			case "same server":
				second = startPull(t.Context(), t, c, pushed.Name)
			case "other server":
				second = startPull(t.Context(), t, open(t, config), pushed.Name)
			}
			cancel()
			if err := <-first; !errors.Is(err, context.Canceled) {
				t.Errorf("the cancelled request gave %v", err)
			}
			if second == nil {
				second = startPull(t.Context(), t, c, pushed.Name)
			}
			release()
			check(t, <-second)
		})
	}
}

// pushMebibytes pushes one image of a little over 1Mi for each name.
func pushMebibytes(registry *imagetest.Registry, names ...string) []string {
	var pushed []string
	for _, name := range names {
		pushed = append(pushed, registry.Push(name+":1", nil, file{Path: name, Content: strings.Repeat("x", 1<<20)}).Name)
	}
	return pushed
}

func exists(t *testing.T, path string) bool {
	t.Helper()
	_, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false
	}
	check(t, err)
	return true
}

func TestLeastRecentlyUsedImageGoesFirst(t *testing.T) {
	names := pushMebibytes(newRegistry(t), "a", "b", "c")
	config := testConfig(t)
	config.MaxBytes = 5 << 19
	c := open(t, config)
	c.limits.rememberTag = time.Hour
	use := func(name string) string {
		image := get(t, c, name, asUser)
		image.Release()
		return image.Root
	}
	a, b := use(names[0]), use(names[1])
	use(names[0])
	records := count(t, c, recordsDir)
	use(names[2])
	if !exists(t, a) || exists(t, b) || count(t, c, trashDir) != 0 || count(t, c, recordsDir) != records {
		t.Error("b and its records should be gone, and nothing else")
	}
	if !exists(t, use(names[1])) {
		t.Error("a remembered tag gave an evicted image")
	}
}

func TestImageInUseByAnyServerStays(t *testing.T) {
	names := pushMebibytes(newRegistry(t), "a", "b")
	config := testConfig(t)
	config.MaxBytes = 3 << 19
	one, other := open(t, config), open(t, config)
	a, again := get(t, one, names[0], asUser), get(t, one, names[0], asUser)
	again.Release()
	again.Release()
	b := get(t, other, names[1], asUser)
	if !exists(t, a.Root) || !exists(t, b.Root) {
		t.Fatal("an image in use was evicted")
	}
	a.Release()
	if exists(t, a.Root) || !exists(t, b.Root) {
		t.Error("the cache did not return to its bound")
	}
}

func TestImagesUnderPressureAreWholeWhileInUse(t *testing.T) {
	names := pushMebibytes(newRegistry(t), "a", "b", "c")
	config := testConfig(t)
	config.MaxBytes = 3 << 19
	servers := []*Cache{open(t, config), open(t, config)}
	var group sync.WaitGroup
	for worker := range 4 {
		group.Go(func() {
			for round := range 3 {
				which := (worker + round) % len(names)
				image, err := servers[worker%2].Get(t.Context(), Request{Name: names[which]})
				if err != nil {
					t.Error(err)
					return
				}
				content, err := os.ReadFile(filepath.Join(image.Root, "abc"[which:which+1]))
				if len(content) != 1<<20 {
					t.Errorf("read %d bytes: %v", len(content), err)
				}
				image.Release()
			}
		})
	}
	group.Wait()
}

func TestOversizedImagesAreRefusedAndEvictNothing(t *testing.T) {
	registry := newRegistry(t)
	config := testConfig(t)
	config.MaxBytes = 1 << 19
	c := open(t, config)
	c.limits.entries = 20
	small := get(t, c, registry.Push("small:1", nil, file{Path: "x"}).Name, asUser)
	small.Release()

	padded, _ := pushLayer(t, registry, append(imagetest.Archive(t, file{Path: "x"}), make([]byte, 1<<20)...), "gzip")
	deep := registry.Push("many:1", nil, file{Path: strings.Repeat("folder/", 21)}).Name
	for _, name := range append(pushMebibytes(registry, "large"), padded, deep) {
		refused(t, c, name, asUser, "executor.image_cache_size")
	}
	if !exists(t, small.Root) || count(t, c, imagesDir) != 1 || count(t, c, stagingDir) != 0 {
		t.Error("the cache changed")
	}
}

func TestOpenRemovesLeftoversAndClosesTheFolder(t *testing.T) {
	config := testConfig(t)
	for _, folder := range []string{stagingDir, trashDir, imagesDir} {
		check(t, os.MkdirAll(filepath.Join(config.Dir, folder, "left", rootDir, "bin"), 0o755))
	}
	c := open(t, config)
	if left := count(t, c, stagingDir) + count(t, c, trashDir) + count(t, c, imagesDir); left != 0 {
		t.Errorf("%d folders are left", left)
	}
	stat, err := os.Stat(config.Dir)
	check(t, err)
	if stat.Mode().Perm() != 0o700 {
		t.Errorf("the folder has the mode %v", stat.Mode())
	}
}

func TestDamagedImageIsPulledAgain(t *testing.T) {
	pushed := newRegistry(t).Push("tools:1", nil, file{Path: "x", Content: "whole"})
	c := open(t, testConfig(t))
	image := get(t, c, pushed.Name, asUser)
	image.Release()
	check(t, os.RemoveAll(image.Root))
	check(t, os.Remove(filepath.Join(filepath.Dir(image.Root), infoFile)))
	if got := read(t, get(t, c, pushed.Pinned, asUser), "x"); got != "whole" {
		t.Errorf("the file holds %q", got)
	}
}
