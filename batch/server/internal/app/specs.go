package app

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/plan"
	"example.com/sheaf/specstore"
)

// An object's name is its time of writing and a random part. The time is in the name because
// copying a store for a backup does not keep the objects' own times.
const (
	nameTimeDigits  = 12
	nameRandomBytes = 10
)

func newObjectName(now time.Time) string {
	var random [nameRandomBytes]byte
	_, _ = rand.Read(random[:]) // documented never to fail
	// The last digit is the folder. Objects of one moment share it, and so share its fsync.
	random[nameRandomBytes-1] = byte(now.UnixMilli() >> 6)
	return fmt.Sprintf("%0*x-%x", nameTimeDigits, now.UnixMilli(), random)
}

// objectTime returns false for a name that newObjectName did not make.
func objectTime(name string) (time.Time, bool) {
	if len(name) != nameTimeDigits+1+2*nameRandomBytes || name[nameTimeDigits] != '-' {
		return time.Time{}, false
	}
	millis, err := strconv.ParseInt(name[:nameTimeDigits], 16, 64)
	return time.UnixMilli(millis), err == nil
}

func (s *App) bunchPrefix() string { return s.databaseID + "/bunches/" }

// objectKey spreads objects over 16 folders in turn, since GCS slows down on keys that only ascend.
func (s *App) objectKey(name string) string {
	return s.bunchPrefix() + name[max(0, len(name)-1):] + "/" + name
}

// bunchMeta is what the server added to a bunch's specs when it accepted them. It is stored as JSON.
type bunchMeta struct {
	CredentialsSecret string `json:"credentials_secret,omitempty"`
	// Images is the default image of each pool that the bunch uses.
	Images map[string]string `json:"images"`
}

func storeUnavailable(cause error) error {
	return batch.Errorf(batch.CodeUnavailable, "the object store is unavailable; send the request again").Because(cause)
}

// putSpecs writes a plan's specs as one object and returns its name.
func (s *App) putSpecs(ctx context.Context, c *Caller, p *plan.Plan, now time.Time) (string, error) {
	meta := bunchMeta{CredentialsSecret: c.CredentialsSecret, Images: map[string]string{}}
	for _, pool := range s.config.Pools {
		if slices.ContainsFunc(p.Shapes, func(shape batch.Shape) bool { return shape.Pool == pool.Name }) {
			meta.Images[pool.Name] = pool.Image
		}
	}
	metaJSON, err := json.Marshal(meta)
	if err != nil {
		return "", err
	}
	name := newObjectName(now)
	w := specstore.NewBunchWriter(s.objectKey(name), metaJSON)
	for spec := range p.Specs() {
		w.Add(specstore.Entry{Count: spec.Count, Spec: spec.Spec, Parents: spec.Parents, Items: spec.Items})
	}
	if err := s.putObject(ctx, s.objectKey(name), w.Finish()); err != nil {
		return "", storeUnavailable(err)
	}
	return name, nil
}

// dropTimeout bounds the deleting of an object that is not needed after all.
const dropTimeout = 2 * time.Second

// dropObject deletes an object that certainly has no row. If that fails, the sweeper will do it.
func (s *App) dropObject(ctx context.Context, name string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), dropTimeout)
	defer cancel()
	_ = s.store.Delete(ctx, s.objectKey(name))
}
