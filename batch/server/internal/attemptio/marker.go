package attemptio

import (
	"context"
	"errors"

	"example.com/sheaf/specstore"
)

// ErrWrongStore means that the database's objects were written to some other object store.
var ErrWrongStore = errors.New("the database has jobs, but this store holds none of its objects")

// Claim makes sure that the object store is the one that the database's objects went to, so that a
// mistyped --store does not scatter them. It marks a new store, and with force any store.
func (s *Store) Claim(ctx context.Context, force bool) error {
	// The database is asked first, so that a server that starts at the same time cannot slip its first
	// job in between the two questions.
	hasObjects, err := s.db.HasObjects(ctx)
	if err != nil {
		return err
	}
	key := s.databaseID + "/marker"
	_, err = s.objects.ReadRange(ctx, key, 0, 1)
	if !errors.Is(err, specstore.ErrNotFound) {
		return err
	}
	if hasObjects && !force {
		return ErrWrongStore
	}
	putErr := s.objects.Put(ctx, key, []byte("This folder holds the objects of one Sheaf database.\n"))
	if putErr == nil {
		return nil
	}
	// Another server may have written the marker first.
	_, err = s.objects.ReadRange(ctx, key, 0, 1)
	if err != nil {
		return putErr
	}
	return nil
}
