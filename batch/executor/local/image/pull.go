package image

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

var platform = v1.Platform{OS: "linux", Architecture: runtime.GOARCH}

// pull asks the registry what ref stands for, and makes sure that the cache has it.
func (c *Cache) pull(ctx context.Context, ref name.Reference, admin bool, downloading func()) (*cached, error) {
	// Even an administrator's pull first goes without a login. That is how the cache learns that
	// the image may be shared.
	first := attempt{cache: c, ref: ref, admin: admin, login: authn.Anonymous, downloading: downloading}
	result, err := first.run(ctx)
	if isWithdrawn(err) {
		c.store.removeRecord(ref, true)
	}
	if admin && status(err) != 0 {
		result, err = first.repeatWithLogin(ctx, err)
		if isWithdrawn(err) {
			c.store.removeRecord(ref, false)
		}
	}
	if !isUnavailable(err) || ctx.Err() != nil {
		return result, err
	}
	known := c.lookUp(ref, admin)
	if known == nil {
		return nil, err
	}
	c.log.Warn("the registry is unavailable, so a tag's last known image is used",
		"image", ref.Name(), "digest", known.Digest, "cause", cause(err))
	return known, nil
}

// attempt is one try at a pull, with one login or none.
type attempt struct {
	cache       *Cache
	ref         name.Reference
	admin       bool
	login       authn.Authenticator
	downloading func()

	connections *connections // set by run
}

// repeatWithLogin returns the earlier error if the server has no login for the registry.
func (a attempt) repeatWithLogin(ctx context.Context, earlier error) (*cached, error) {
	login, err := authn.Resolve(ctx, authn.DefaultKeychain, a.ref.Context())
	if err != nil {
		a.cache.log.Warn("cannot read the registry logins", "error", err)
		if isUnavailable(earlier) {
			return nil, earlier
		}
		return nil, errLogins
	}
	if login == authn.Anonymous {
		return nil, earlier
	}
	a.login = login
	return a.run(ctx)
}

func (a attempt) run(ctx context.Context) (*cached, error) {
	c := a.cache
	a.connections = newConnections(c, a.admin)
	defer a.connections.transport.CloseIdleConnections()
	// Retries get a request past a brief fault. They are few, so that a cached tag is not kept waiting.
	retryBackoff := remote.Backoff{Duration: c.limits.retryDelay, Factor: 3, Jitter: 0.1, Steps: 3}
	puller, err := remote.NewPuller(remote.WithTransport(a.connections), remote.WithAuth(a.login),
		remote.WithPlatform(platform), remote.WithRetryBackoff(retryBackoff), remote.WithUserAgent("Sheaf"))
	if err != nil {
		return nil, err
	}

	known := c.lookUp(a.ref, a.admin)
	timeout := c.limits.stall
	if known != nil {
		timeout = c.limits.recheck
	}
	// The library downloads layers under the context that fetched the manifest, so the deadline
	// is a timer that can be stopped.
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	deadline := time.AfterFunc(timeout, func() { cancel(errStalled) })
	defer deadline.Stop()

	if known != nil {
		// Registries that ration pulls count a GET of a manifest, but not a HEAD.
		head, err := puller.Head(ctx, a.ref)
		if err == nil && head.Digest.String() == known.Digest {
			return a.save(known.record, known.lease)
		}
		known.release()
		// A registry that answers a HEAD with an error may still answer a GET.
		if isUnavailable(err) && status(err) == 0 {
			return nil, err
		}
		if err == nil {
			a.removeRecordsOtherThan(head.Digest)
		}
	}
	described, err := puller.Get(ctx, a.ref)
	if err != nil {
		return nil, orCause(ctx, err)
	}
	a.removeRecordsOtherThan(described.Digest)
	deadline.Reset(c.limits.stall)
	img, err := chooseImage(described)
	if err != nil {
		return nil, orCause(ctx, err)
	}
	deadline.Stop()
	manifest, err := img.Digest()
	if err != nil {
		return nil, err
	}
	source, lease, err := a.obtain(ctx, img, manifest)
	if err != nil {
		return nil, err
	}
	return a.save(record{Digest: described.Digest.String(), Manifest: manifest.Hex, origin: source}, lease)
}

// orCause returns why ctx ended, if it has, since the library may only say that it did.
func orCause(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// removeRecordsOtherThan keeps a tag that has moved from falling back to the image that it left.
func (a attempt) removeRecordsOtherThan(digest v1.Hash) {
	for _, r := range a.cache.store.records(a.ref) {
		if r.Digest != digest.String() && r.permits(a.admin, a.cache.rules) {
			a.cache.store.removeRecord(a.ref, r.Public)
		}
	}
}

// chooseImage returns the image itself, or the one for this machine if the name stands for an index.
func chooseImage(described *remote.Descriptor) (v1.Image, error) {
	if described.MediaType.IsSchema1() {
		return nil, errors.New("it has Docker's obsolete schema 1 format; push it again with a current tool")
	}
	if !described.MediaType.IsIndex() {
		return described.Image()
	}
	index, err := described.ImageIndex()
	if err != nil {
		return nil, err
	}
	listing, err := index.IndexManifest()
	if err != nil {
		return nil, err
	}
	var offered []string
	for _, entry := range listing.Manifests {
		if entry.Platform == nil || entry.Platform.Satisfies(platform) {
			return described.Image()
		}
		offered = append(offered, entry.Platform.String())
	}
	return nil, fmt.Errorf("this machine is %s, and the image is only for %q", platform, offered)
}

func (a attempt) origin() origin {
	return a.connections.origin(a.login == authn.Anonymous)
}

// save records the result under the name and under its digests. It releases the lease if it fails.
func (a attempt) save(r record, lease *lease) (*cached, error) {
	r.origin = r.and(a.origin())
	r.Checked = time.Now()
	byManifest := r
	byManifest.Digest = "sha256:" + r.Manifest
	repository, store := a.ref.Context(), a.cache.store
	err := errors.Join(
		store.saveRecord(repository.Digest(byManifest.Digest), byManifest),
		store.saveRecord(repository.Digest(r.Digest), r),
		store.saveRecord(a.ref, r),
	)
	if err != nil {
		lease.release()
		return nil, err
	}
	return &cached{r, lease}, nil
}
