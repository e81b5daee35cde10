package db

import (
	"context"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/validate"
)

// A project's use of storage is counted from the rows of its chunks and of its logs' tails when it is wanted. A counter
// would be a row that every round and every upload writes, also in the projects that have no limit.

// StorageUse is the bytes of a project's files and logs.
type StorageUse struct {
	// Bytes includes Deleted, which is what has been deleted or overwritten and is still in the store.
	Bytes, Deleted int64
	// Rows is how many rows were read for the count.
	Rows int64
}

// StorageUse counts a project's bytes. It is one statement, so a chunk that moves between the tables counts once.
func (d *DB) StorageUse(ctx context.Context, projectID int64) (use StorageUse, err error) {
	err = d.read(ctx, func(t *tx) error {
		const sums = "COALESCE(SUM(size), 0), COUNT(*) FROM "
		ofBatches := func(table string) string {
			return "batches b" + t.UseIndex("batches", "batches_by_project") +
				" LEFT JOIN " + table + " c" + t.UseIndex(table, primaryKey) + " ON c.batch_id = b.id WHERE b.project_id = ?"
		}
		query := "SELECT FALSE, " + sums + ofBatches("file_parts") +
			" UNION ALL SELECT FALSE, " + sums + ofBatches("staged_parts") +
			" UNION ALL SELECT FALSE, COALESCE(SUM(LENGTH(c.bytes)), 0), COUNT(*) FROM " + ofBatches("log_tails") +
			" UNION ALL SELECT FALSE, " + sums + "file_parts" + t.UseIndex("file_parts", primaryKey) + " WHERE batch_id = ?" +
			" UNION ALL SELECT TRUE, " + sums + "released_objects WHERE project_id = ?"
		values := args{projectID, projectID, projectID, ProjectFolder(projectID), projectID}
		var isDeleted bool
		var bytes, rows int64
		return t.Each(query, values, args{&isDeleted, &bytes, &rows}, func() error {
			use.Bytes += bytes
			use.Rows += rows
			if isDeleted {
				use.Deleted = bytes
			}
			return nil
		})
	})
	return use, err
}

// StorageLimit is a project's limit on its StorageUse.
type StorageLimit struct {
	ProjectID int64
	Project   string
	Bytes     int64
}

// StorageLimitOf returns the limit of the project that a folder belongs to, or nil if it has none.
func (d *DB) StorageLimitOf(ctx context.Context, f Folder) (*StorageLimit, error) {
	condition, id := "id = (SELECT project_id FROM batches WHERE id = ?)", int64(f)
	if f < 0 {
		condition, id = "id = ?", int64(-f)
	}
	limits, err := d.storageLimits(ctx, " AND "+condition, id)
	if err != nil || len(limits) == 0 {
		return nil, err
	}
	return &limits[0], nil
}

// StorageLimits lists the limits of all projects that have one.
func (d *DB) StorageLimits(ctx context.Context) ([]StorageLimit, error) {
	return d.storageLimits(ctx, "")
}

func (d *DB) storageLimits(ctx context.Context, condition string, values ...any) ([]StorageLimit, error) {
	return valueOf(ctx, d.read, func(t *tx) ([]StorageLimit, error) {
		query := "SELECT id, name, storage_limit FROM projects WHERE storage_limit IS NOT NULL" + condition
		return collect(t, query, values, func(l *StorageLimit) args { return args{&l.ProjectID, &l.Project, &l.Bytes} })
	})
}

// storageLimitBytes returns nil for a limit that is not given.
func storageLimitBytes(limit batch.Quantity) (*int64, error) {
	if limit == "" {
		return nil, nil
	}
	bytes, err := limit.Bytes()
	if err != nil {
		return nil, validate.Invalidf("/storage_limit", "%v", err)
	}
	return &bytes, nil
}

// projectOfFolder needs a batch's row to be there still.
func (t *tx) projectOfFolder(f Folder) (projectID int64, err error) {
	if f < 0 {
		return int64(-f), nil
	}
	_, err = t.One("SELECT project_id FROM batches WHERE id = ?", args{f}, &projectID)
	return projectID, err
}
