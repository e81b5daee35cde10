package housekeeping

import (
	"context"
	"time"
)

// objectsPerQuery is how many objects the sweeper asks the database about at once.
const objectsPerQuery = 500

// Sweep deletes this database's objects that no row has pointed at for the whole backup window.
func (h *Housekeeper) Sweep(ctx context.Context) error {
	paused, err := h.db.Paused(ctx)
	if err != nil || paused {
		return err
	}
	now := h.db.Now()
	queuedBefore := now.Add(-h.store.BackupWindow())
	writtenBefore := now.Add(-h.store.SweepAge())
	var names []string
	swept := 0
	for name, err := range h.store.ObjectsWrittenBefore(ctx, writtenBefore) {
		if err != nil {
			return err
		}
		names = append(names, name)
		if len(names) < objectsPerQuery {
			continue
		}
		deleted, err := h.deleteUnreferenced(ctx, names, queuedBefore)
		if err != nil {
			return err
		}
		swept += deleted
		names = names[:0]
	}
	deleted, err := h.deleteUnreferenced(ctx, names, queuedBefore)
	if err != nil {
		return err
	}
	swept += deleted
	if swept > 0 {
		h.log.Info("swept", "objects", swept)
	}
	return h.db.TrimDeletionQueue(ctx, queuedBefore)
}

// deleteUnreferenced deletes those of the objects that no row has pointed at since a time, and counts them.
func (h *Housekeeper) deleteUnreferenced(ctx context.Context, names []string, since time.Time) (int, error) {
	garbage, err := h.db.Unreferenced(ctx, names, since)
	if err != nil {
		return 0, err
	}
	for _, name := range garbage {
		if err := h.store.DeleteObject(ctx, name); err != nil {
			return 0, err
		}
	}
	return len(garbage), nil
}
