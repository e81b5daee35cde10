package dashboard

import (
	"sync"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/outline"
)

const maxCachedOutlines = 100

// outlineCache keeps the outlines of batches. A batch's page is fetched again every few seconds while
// someone watches it, and folding the graph each time would be costly. The zero value is ready to use.
type outlineCache struct {
	mu      sync.Mutex
	byBatch map[int64]cachedOutline
}

type cachedOutline struct {
	version graphVersion
	outline *outline.Outline
}

// graphVersion changes whenever a batch's graph may have.
type graphVersion struct {
	// trailSerial is that of the trail's last entry. Every commit and every replaced spec adds one.
	trailSerial int64
	nJobs       int64
}

// get returns a batch's outline, from read if the cache has no current one. It checks no permission,
// so status must have been read for the caller just before.
func (cache *outlineCache) get(status batch.Batch, read func() (*outline.Outline, error)) (*outline.Outline, error) {
	version := graphVersion{nJobs: status.NJobs}
	if n := len(status.Trail); n > 0 {
		version.trailSerial = status.Trail[n-1].Serial
	}
	cache.mu.Lock()
	cached, ok := cache.byBatch[status.ID]
	cache.mu.Unlock()
	if ok && cached.version == version {
		return cached.outline, nil
	}

	fresh, err := read()
	if err != nil {
		return nil, err
	}
	cache.mu.Lock()
	defer cache.mu.Unlock()
	if cache.byBatch == nil || len(cache.byBatch) >= maxCachedOutlines {
		cache.byBatch = map[int64]cachedOutline{}
	}
	cache.byBatch[status.ID] = cachedOutline{version: version, outline: fresh}
	return fresh, nil
}
