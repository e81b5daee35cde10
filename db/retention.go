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
	clauses := " FROM batches" + t.useIndex("batches", "batches_by_project") + " WHERE project_id = ? AND visibility < ? AND ended_at < ?"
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
		projectID, err := t.require("project", project)
		if err != nil {
			return err
		}
		clauses, values := t.pastRetention(projectID, keep)
		query := "SELECT COUNT(*)" + clauses + " AND NOT EXISTS (SELECT 1 FROM updates WHERE state = ? AND batch_id = batches.id)"
		_, err = t.one(query, append(values, lifecycle.UpdateOpen), &n)
		return err
	})
	return n, err
}

// ApplyRetention deletes the batches that ended longer ago than their project keeps them, and
// returns their number. It spares a batch that someone is adding to.
func (d *DB) ApplyRetention(ctx context.Context) (removed int, err error) {
	type due struct{ id, endedAt int64 }
	var batches []due
	err = d.read(ctx, func(t *tx) error {
		type project struct {
			id        int64
			retention batch.Duration
		}
		projects, err := collect(t, "SELECT id, retention FROM projects WHERE retention <> ''", nil,
			func(p *project) args { return args{&p.id, &p.retention} })
		for _, p := range projects {
			keep, err := p.retention.Parse()
			if err != nil {
				return damaged("a project's retention", err)
			}
			clauses, values := t.pastRetention(p.id, keep)
			ended, err := collect(t, "SELECT id, ended_at"+clauses+" LIMIT 10000", values,
				func(b *due) args { return args{&b.id, &b.endedAt} })
			if err != nil {
				return err
			}
			batches = append(batches, ended...)
		}
		return err
	})
	for _, old := range batches {
		var done bool
		err := d.write(ctx, func(t *tx) error {
			done = false
			b, err := t.anyBatch(old.id, exclusive)
			if err != nil || b == nil || b.Visibility == lifecycle.Deleted || b.endedAt == nil || *b.endedAt != old.endedAt {
				return err
			}
			if open, err := t.updatesIn(b.id, lifecycle.UpdateOpen); err != nil || len(open) > 0 {
				return err
			}
			done = true
			return t.deleteBatch(b)
		})
		if err != nil {
			return removed, err
		}
		removed += int(flag(done))
	}
	return removed, err
}
