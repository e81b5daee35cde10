package db

import (
	"context"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/validate"
)

// pastRetention selects a project's batches that ended more than keep ago, as FROM and WHERE.
func (t *tx) pastRetention(projectID int64, keep time.Duration) (string, args) {
	clauses := " FROM batches" + t.UseIndex("batches", "batches_by_project") +
		" WHERE project_id = ? AND visibility < ? AND ended_at < ?"
	return clauses, args{projectID, lifecycle.Creating, t.db.now() - keep.Milliseconds()}
}

// CountPastRetention returns how many batches ApplyRetention would delete now, if the project had this retention.
func (d *DB) CountPastRetention(ctx context.Context, project string, retention batch.Duration) (n int64, err error) {
	if retention == "" {
		return 0, nil
	}
	keep, err := retention.Parse()
	if err != nil {
		return 0, validate.Invalidf("/retention", "%v", err)
	}
	err = d.read(ctx, func(t *tx) error {
		projectID, err := t.requireID("project", project)
		if err != nil {
			return err
		}
		clauses, values := t.pastRetention(projectID, keep)
		query := "SELECT COUNT(*)" + clauses +
			" AND NOT EXISTS (SELECT 1 FROM updates WHERE state = ? AND batch_id = batches.id)"
		_, err = t.One(query, append(values, lifecycle.UpdateOpen), &n)
		return err
	})
	return n, err
}

// ApplyRetention deletes the batches that ended longer ago than their project keeps them, and returns their number.
func (d *DB) ApplyRetention(ctx context.Context) (removed int, err error) {
	// The batches that were found before an error are deleted all the same.
	var expired []expiredBatch
	searchErr := d.read(ctx, func(t *tx) (err error) {
		expired, err = t.expiredBatches()
		return err
	})
	for _, candidate := range expired {
		var deleted bool
		err := d.write(ctx, func(t *tx) (err error) {
			deleted, err = t.deleteExpired(candidate)
			return err
		})
		if err != nil {
			return removed, err
		}
		if deleted {
			removed++
		}
	}
	return removed, searchErr
}

type expiredBatch struct{ id, endedAt int64 }

func (t *tx) expiredBatches() ([]expiredBatch, error) {
	type project struct {
		id        int64
		retention batch.Duration
	}
	projects, err := collect(t, "SELECT id, retention FROM projects WHERE retention <> ''", nil,
		func(p *project) args { return args{&p.id, &p.retention} })
	if err != nil {
		return nil, err
	}
	var expired []expiredBatch
	for _, p := range projects {
		keep, err := p.retention.Parse()
		if err != nil {
			return expired, damaged("a project's retention", err)
		}
		clauses, values := t.pastRetention(p.id, keep)
		ofProject, err := collect(t, "SELECT id, ended_at"+clauses+" LIMIT 10000", values,
			func(b *expiredBatch) args { return args{&b.id, &b.endedAt} })
		if err != nil {
			return expired, err
		}
		expired = append(expired, ofProject...)
	}
	return expired, nil
}

// deleteExpired spares a batch that has run again since it was found, or that someone is adding to.
func (t *tx) deleteExpired(expired expiredBatch) (deleted bool, err error) {
	b, err := t.anyBatch(expired.id, exclusive)
	if err != nil || b == nil || b.Visibility == lifecycle.Deleted {
		return false, err
	}
	if b.endedAt == nil || *b.endedAt != expired.endedAt {
		return false, nil
	}
	open, err := t.updatesIn(b.id, lifecycle.UpdateOpen)
	if err != nil || len(open) > 0 {
		return false, err
	}
	return true, t.deleteBatch(b)
}
