package image

import (
	"slices"
	"testing"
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
