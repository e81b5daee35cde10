package service

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/decode"
	"example.com/sheaf/batch/plan"
	"example.com/sheaf/db"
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

func (s *Service) bunchPrefix() string { return s.databaseID + "/bunches/" }

// objectKey spreads objects over 16 folders, since GCS slows down on keys that only ascend.
func (s *Service) objectKey(name string) string {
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
func (s *Service) putSpecs(ctx context.Context, c *Caller, p *plan.Plan, now time.Time) (string, error) {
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
	if err := s.store.Put(ctx, s.objectKey(name), w.Finish()); err != nil {
		return "", storeUnavailable(err)
	}
	return name, nil
}

// dropObject deletes an object that certainly has no row. If that fails, the sweeper will do it.
func (s *Service) dropObject(ctx context.Context, name string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	_ = s.store.Delete(ctx, s.objectKey(name))
}

// fullSpec is all that the store holds about one job.
type fullSpec struct {
	json    json.RawMessage
	granted batch.Granted
	parents batch.IDSet
}

func (s *Service) readSpec(ctx context.Context, job db.StoredJob) (full fullSpec, err error) {
	damaged := func(cause error) error {
		return batch.Errorf(batch.CodeDamaged, "the spec of job %d of batch %d is missing or damaged in the object store; an administrator should run `sheaf admin check`",
			job.JobID, job.BatchID).Because(cause)
	}
	var stored specstore.Job
	reader, err := specstore.OpenBunch(ctx, s.store, s.objectKey(job.Object))
	if err == nil && job.Offset >= int64(reader.Jobs()) {
		err = fmt.Errorf("%w: it has only %d jobs", specstore.ErrDamaged, reader.Jobs())
	}
	if err == nil {
		stored, err = reader.Job(ctx, int(job.Offset))
	}
	switch {
	case isLost(err):
		return full, damaged(err)
	case errors.Is(err, specstore.ErrNewerFormat):
		return full, batch.Errorf(batch.CodeUnavailable, "this job was stored by a newer version of Sheaf than this server runs").Because(err)
	case err != nil:
		return full, storeUnavailable(err)
	}
	if full, err = assemble(job, reader.Meta(), stored); err != nil {
		return full, damaged(err)
	}
	return full, nil
}

// isLost reports whether an error from the store is one that trying again will not mend.
func isLost(err error) bool {
	return errors.Is(err, specstore.ErrNotFound) || errors.Is(err, specstore.ErrDamaged)
}

func assemble(job db.StoredJob, metaJSON []byte, stored specstore.Job) (full fullSpec, err error) {
	var meta bunchMeta
	if err := json.Unmarshal(metaJSON, &meta); err != nil {
		return full, err
	}
	spec, err := decode.Spec(stored.Spec)
	if err != nil {
		return full, err
	}
	parents, err := plan.UnpackParents(stored.Parents)
	if err != nil {
		return full, err
	}
	start := job.JobID - job.Offset
	each := parents.Each(start, stored.Index)
	full.json, full.parents = stored.Spec, batch.NewIDSet(slices.Concat(parents.Shared(start), each))
	if spec.Array != nil {
		full.json, err = plan.Expand(stored.Spec, plan.Element{Index: stored.Index, Item: stored.Item, EachParents: slices.Collect(each.All())})
	}
	full.granted = batch.Granted{Shape: job.Shape, Image: cmp.Or(spec.Image, meta.Images[job.Shape.Pool]), Secrets: []batch.Secret{}}
	for _, secret := range spec.Secrets {
		full.granted.Secrets = append(full.granted.Secrets, batch.Secret{Name: secret.Name, MountPath: secret.Path()})
	}
	if meta.CredentialsSecret != "" {
		full.granted.Secrets = append(full.granted.Secrets, batch.Secret{Name: meta.CredentialsSecret, MountPath: batch.CredentialsPath})
	}
	return full, err
}
