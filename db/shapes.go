package db

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/plan"
)

// shapeRef is how a job's row gives its shape: a row of shapes, and perhaps a size that stands in for that row's.
// So jobs that each have their own size add no rows to shapes, and take no queries of their own.
type shapeRef struct {
	shapeID int64
	// ownSize is empty, or from plan.SplitSize.
	ownSize []byte
}

const shapeColumns = "pool, cores_mcpu, memory_bytes, storage_bytes, gpu, preemptible, instances"

func shapeFields(s *batch.Shape) args {
	return args{&s.Pool, &s.CoresMcpu, &s.MemoryBytes, &s.StorageBytes, &s.GPU, &s.Preemptible, &s.Instances}
}

func shapeValues(s batch.Shape) args {
	return args{s.Pool, s.CoresMcpu, s.MemoryBytes, s.StorageBytes, s.GPU, s.Preemptible, s.Instances}
}

// shapeCache maps shapes to their ids and back. It is never out of date, because a shape's row never changes.
type shapeCache struct {
	mu     sync.RWMutex
	ids    map[batch.Shape]int64
	shapes map[int64]batch.Shape
}

func (c *shapeCache) get(s batch.Shape) int64 {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.ids[s]
}

func (c *shapeCache) put(s batch.Shape, id int64) {
	const capacity = 50_000
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ids == nil || len(c.ids) >= capacity {
		c.ids = map[batch.Shape]int64{}
		c.shapes = map[int64]batch.Shape{}
	}
	c.ids[s] = id
	c.shapes[id] = s
}

// shape returns the shape that a job's row gives.
func (t *tx) shape(ref shapeRef) (batch.Shape, error) {
	shape, err := t.sharedShape(ref.shapeID)
	if err != nil || len(ref.ownSize) == 0 {
		return shape, err
	}
	shape, err = plan.WithSize(shape, ref.ownSize)
	if err != nil {
		return shape, damaged("a job's size", err)
	}
	return shape, nil
}

// sharedShape returns a row of shapes. Its size need not be that of a job that points at it.
func (t *tx) sharedShape(id int64) (batch.Shape, error) {
	cache := &t.db.shapes
	cache.mu.RLock()
	s, ok := cache.shapes[id]
	cache.mu.RUnlock()
	if ok {
		return s, nil
	}
	found, err := t.One("SELECT "+shapeColumns+" FROM shapes WHERE id = ?", args{id}, shapeFields(&s)...)
	if err != nil {
		return s, err
	}
	if !found {
		return s, damaged("a job's shape", nil)
	}
	cache.put(s, id)
	return s, nil
}

// shapeRefs returns what the rows of a bunch must hold for each of its plan's shapes.
func (d *DB) shapeRefs(ctx context.Context, b *Bunch) ([]shapeRef, error) {
	refs := make([]shapeRef, len(b.Plan.Shapes))
	sharedParts := slices.Clone(b.Plan.Shapes)
	if !b.Layout.SharesShapes() {
		for i, shape := range b.Plan.Shapes {
			sharedParts[i], refs[i].ownSize = plan.SplitSize(shape)
		}
	}
	ids, err := d.shapeIDs(ctx, sharedParts)
	if err != nil {
		return nil, err
	}
	for i, shape := range sharedParts {
		refs[i].shapeID = ids[shape]
	}
	return refs, nil
}

// shapeIDs returns the id of each shape. New shapes are committed by themselves, so that no
// submission holds a lock on a row that all of them share.
func (d *DB) shapeIDs(ctx context.Context, shapes []batch.Shape) (map[batch.Shape]int64, error) {
	ids := map[batch.Shape]int64{}
	var unknown []batch.Shape
	for _, s := range shapes {
		if _, seen := ids[s]; seen {
			continue
		}
		ids[s] = d.shapes.get(s)
		if ids[s] == 0 {
			unknown = append(unknown, s)
		}
	}
	for some := range slices.Chunk(unknown, 200) {
		found, err := valueOf(ctx, d.write, func(t *tx) (map[batch.Shape]int64, error) { return t.internShapes(some) })
		if err != nil {
			return nil, err
		}
		for s, id := range found {
			ids[s] = id
			d.shapes.put(s, id)
		}
	}
	return ids, nil
}

// internShapes returns the ids of shapes, and stores those that are new. It looks before it inserts, since
// an insert that meets a duplicate still uses up an id.
func (t *tx) internShapes(shapes []batch.Shape) (map[batch.Shape]int64, error) {
	found, err := t.findShapes(shapes)
	if err != nil {
		return nil, err
	}
	rows := &valueRows{table: "shapes", columns: shapeColumns}
	for _, s := range shapes {
		if found[s] == 0 {
			rows.add(shapeValues(s)...)
		}
	}
	if rows.n == 0 {
		return found, nil
	}
	if err := t.insertAll(rows, t.OnDuplicate(rows.table, "id")); err != nil {
		return nil, err
	}
	found, err = t.findShapes(shapes)
	if err != nil {
		return nil, err
	}
	if len(found) != len(shapes) {
		return nil, fmt.Errorf("%d of %d shapes were stored", len(found), len(shapes))
	}
	return found, nil
}

func (t *tx) findShapes(shapes []batch.Shape) (map[batch.Shape]int64, error) {
	const lookup = "SELECT id, " + shapeColumns + ` FROM shapes WHERE pool = ? AND cores_mcpu = ? AND memory_bytes = ?
		AND storage_bytes = ? AND gpu = ? AND preemptible = ? AND instances = ?`
	query := strings.Join(slices.Repeat([]string{lookup}, len(shapes)), " UNION ALL ")
	var values args
	for _, s := range shapes {
		values = append(values, shapeValues(s)...)
	}
	found := map[batch.Shape]int64{}
	var id int64
	var shape batch.Shape
	err := t.Each(query, values, append(args{&id}, shapeFields(&shape)...), func() error {
		found[shape] = id
		return nil
	})
	return found, err
}
