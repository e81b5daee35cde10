package db

import (
	"context"
	"path"
	"slices"
	"strings"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/lifecycle"
)

// An attempt's outputs are staged while it runs, where nobody reads them. The transaction that
// records its end publishes them all or drops them all, so no job sees a part of them, or a mix of
// two attempts'.

const stagedByAttempt = "batch_id = ? AND job_id = ? AND instance = ? AND attempt = ?"

func attemptValues(id lifecycle.AttemptID) args {
	return args{id.BatchID, id.JobID, id.Instance, id.Number}
}

// StageFile adds an entry to the outputs of a running attempt, in place of any that the attempt has
// staged at that path. It refuses a path that another job has written, unless one of the two
// depends on the other. Checking here, and not at the end, means that publishing cannot fail.
func (d *DB) StageFile(ctx context.Context, id lifecycle.AttemptID, e Entry, notBefore time.Time) error {
	if err := e.checkFresh(notBefore); err != nil {
		return err
	}
	return d.write(ctx, func(t *tx) error {
		if _, err := t.batch(id.BatchID, exclusive); err != nil {
			return err
		}
		running, err := t.isRunning(id)
		if err != nil {
			return err
		}
		if !running {
			return wrongState("attempt %d of job %d has ended", id.Number, id.JobID)
		}
		rows := &valueRows{table: "staged_parts", columns: "batch_id, job_id, instance, attempt, " + entryColumns}
		samePath := append(attemptValues(id), e.Path)
		return firstError(
			func() error { return t.checkOtherWriters(id, e) },
			func() error { return t.checkFileOrFolder(id, e) },
			func() error {
				return t.dropParts("staged_parts", primaryKey, stagedByAttempt+" AND path = ?", samePath)
			},
			func() error { return t.insertAll(rows.addEntry(attemptValues(id), e), "") })
	})
}

// checkOtherWriters needs the batch's lock. Any number of jobs may leave the same folder empty.
func (t *tx) checkOtherWriters(id lifecycle.AttemptID, e Entry) error {
	const samePath = " WHERE batch_id = ? AND path = ? AND job_id <> ? AND NOT (is_folder AND ?)"
	values := args{id.BatchID, e.Path, id.JobID, e.IsFolder}
	writers, err := column[int64](t,
		"SELECT job_id FROM staged_parts"+t.useIndex("staged_parts", primaryKey)+samePath+
			" UNION SELECT job_id FROM file_parts"+t.useIndex("file_parts", primaryKey)+samePath+" AND kind = ?",
		slices.Concat(values, values, args{fileChunk})...)
	if err != nil {
		return err
	}
	for _, other := range writers {
		ordered, err := t.isAncestor(id.BatchID, min(other, id.JobID), max(other, id.JobID))
		if err != nil {
			return err
		}
		if !ordered {
			return batch.Errorf(batch.CodeAlreadyExists, "job %d writes %s too, and neither it nor job %d depends on the other; "+
				"give each job a path of its own, or put one after the other", other, batch.Quote("batch://"+e.Path), id.JobID)
		}
	}
	return nil
}

// checkFileOrFolder refuses an entry that would make one path both a file and a folder, of which a
// job that reads it would get only one. It needs the batch's lock.
func (t *tx) checkFileOrFolder(id lifecycle.AttemptID, e Entry) error {
	var folders []string
	for folder := path.Dir(e.Path); folder != "."; folder = path.Dir(folder) {
		folders = append(folders, folder)
	}
	var selects []string
	var values args
	find := func(condition string, conditionValues args) {
		where := " WHERE batch_id = ? AND job_id <> ? AND " + condition
		selects = append(selects,
			"SELECT job_id, path FROM staged_parts"+t.useIndex("staged_parts", primaryKey)+where,
			"SELECT job_id, path FROM file_parts"+t.useIndex("file_parts", primaryKey)+where+" AND kind = ?")
		whereValues := append(args{id.BatchID, id.JobID}, conditionValues...)
		values = slices.Concat(values, whereValues, whereValues, args{fileChunk})
	}
	if len(folders) > 0 {
		find("NOT is_folder AND path IN ("+repeated("?", len(folders))+")", anys(folders))
	}
	if !e.IsFolder {
		find("path > ? AND path < ?", args{e.Path + "/", e.Path + "0"}) // '0' follows '/'
	}
	if len(selects) == 0 {
		return nil
	}
	var other int64
	var otherPath string
	found, err := t.one(strings.Join(selects, " UNION ALL ")+" LIMIT 1", values, &other, &otherPath)
	if err != nil || !found {
		return err
	}
	return batch.Errorf(batch.CodeAlreadyExists, "job %d writes %s, so %s would be both a file and a folder; give each job a path of its own",
		other, batch.Quote("batch://"+otherPath), batch.Quote("batch://"+min(otherPath, e.Path)))
}

// endStaging publishes or drops the outputs of attempts that are being recorded as ended.
func (c *batchChange) endStaging(records []attemptRecord) error {
	staging, err := c.attemptsWithStagedFiles(records)
	if err != nil {
		return err
	}
	for _, e := range records {
		id := e.ID()
		// A service's instances share a job, and must not remove each other's files.
		replacesEarlier := e.Result.OutputsCopied && id.Number > 1 && id.Instance == 0
		if replacesEarlier {
			err = c.dropParts("file_parts", "file_parts_by_job", "batch_id = ? AND job_id = ?", args{id.BatchID, id.JobID})
		}
		switch {
		case err != nil || !staging[id]:
		case e.Result.OutputsCopied && e.Result.State() == batch.Success:
			err = c.publishStagedFiles(id)
		case e.Result.OutputsCopied:
			err = firstError(func() error { return c.spareOthersFiles(id) }, func() error { return c.publishStagedFiles(id) })
		default:
			err = c.dropParts("staged_parts", "staged_parts_by_attempt", stagedByAttempt, attemptValues(id))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// attemptsWithStagedFiles asks for all the attempts at once, since most have none.
func (c *batchChange) attemptsWithStagedFiles(records []attemptRecord) (map[lifecycle.AttemptID]bool, error) {
	jobs := make([]batch.IDRange, len(records))
	for i, e := range records {
		jobs[i] = single(e.JobID)
	}
	staging := map[lifecycle.AttemptID]bool{}
	id := lifecycle.AttemptID{BatchID: c.row.id}
	err := eachIDFilter("job_id", idset.New(jobs), func(condition string) error {
		query := "SELECT DISTINCT job_id, instance, attempt FROM staged_parts" + c.useIndex("staged_parts", "staged_parts_by_attempt") +
			" WHERE batch_id = ? AND " + condition
		return c.each(query, args{c.row.id}, args{&id.JobID, &id.Instance, &id.Number}, func() error {
			staging[id] = true
			return nil
		})
	})
	return staging, err
}

// spareOthersFiles drops what a failed attempt has staged in place of a parent's file, or of an
// uploaded one. Otherwise its retry would start from that half-done version, or remove the file.
func (t *tx) spareOthersFiles(id lifecycle.AttemptID) error {
	query := "SELECT s.path FROM staged_parts s" + t.useIndex("staged_parts", "staged_parts_by_attempt") +
		" WHERE s.batch_id = ? AND s.job_id = ? AND s.instance = ? AND s.attempt = ? AND s.start = 0 AND EXISTS (SELECT 1 FROM file_parts f" +
		" WHERE f.batch_id = s.batch_id AND f.kind = ? AND f.path = s.path AND (f.job_id IS NULL OR f.job_id <> s.job_id))"
	paths, err := column[string](t, query, append(attemptValues(id), fileChunk)...)
	if err != nil {
		return err
	}
	for some := range slices.Chunk(paths, pathsPerStatement) {
		condition := stagedByAttempt + " AND path IN (" + repeated("?", len(some)) + ")"
		if err := t.dropParts("staged_parts", primaryKey, condition, append(attemptValues(id), anys(some)...)); err != nil {
			return err
		}
	}
	return nil
}

func (t *tx) publishStagedFiles(id lifecycle.AttemptID) error {
	const index = "staged_parts_by_attempt"
	staged := " FROM staged_parts" + t.useIndex("staged_parts", index) + " WHERE " + stagedByAttempt
	paths, err := column[string](t, "SELECT path"+staged+" AND start = 0", attemptValues(id)...)
	if err != nil {
		return err
	}
	if err := t.dropFiles(BatchFolder(id.BatchID), paths...); err != nil {
		return err
	}
	const columns = "batch_id, job_id, " + entryColumns
	err = t.exec("INSERT INTO file_parts (kind, "+columns+") SELECT ?, "+columns+staged, append(args{fileChunk}, attemptValues(id)...)...)
	if err != nil {
		return err
	}
	return t.exec(t.deleteBy("staged_parts", index)+" WHERE "+stagedByAttempt, attemptValues(id)...)
}
