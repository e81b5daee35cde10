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
// records its end publishes them all or drops them all, so no job sees only some of them, or a mix of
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
		if err := t.checkNotPurged(e); err != nil {
			return err
		}
		if err := t.checkOtherWriters(id, e); err != nil {
			return err
		}
		if err := t.checkFileOrFolder(id, e); err != nil {
			return err
		}
		if err := t.dropStagedFiles(id, e.Path); err != nil {
			return err
		}
		rows := &valueRows{table: "staged_parts", columns: "batch_id, job_id, instance, attempt, " + entryColumns}
		return t.insertAll(rows.addEntry(attemptValues(id), e), "")
	})
}

// dropStagedFiles removes what an attempt has staged at these paths.
func (t *tx) dropStagedFiles(id lifecycle.AttemptID, paths ...string) error {
	for some := range slices.Chunk(paths, pathsPerStatement) {
		condition := stagedByAttempt + " AND path IN (" + repeated("?", len(some)) + ")"
		if err := t.dropChunks("staged_parts", primaryKey, condition, append(attemptValues(id), anys(some)...)); err != nil {
			return err
		}
	}
	return nil
}

// otherJobsFiles builds a query for the files that the other jobs of an attempt's batch have written, whether
// those are still staged or have been published.
type otherJobsFiles struct {
	attempt lifecycle.AttemptID
	// selects are to be joined with UNION. Each gives a job's id and a path.
	selects []string
	values  args
}

// add makes the query find the files that match a condition, too.
func (q *otherJobsFiles) add(t *tx, condition string, values ...any) {
	where := " WHERE batch_id = ? AND job_id <> ? AND " + condition
	whereValues := append(args{q.attempt.BatchID, q.attempt.JobID}, values...)
	q.selects = append(q.selects,
		"SELECT job_id, path FROM staged_parts"+t.UseIndex("staged_parts", primaryKey)+where,
		"SELECT job_id, path FROM file_parts"+t.UseIndex("file_parts", primaryKey)+where+" AND kind = ?")
	q.values = slices.Concat(q.values, whereValues, whereValues, args{fileChunk})
}

type writtenFile struct {
	jobID int64
	path  string
}

func writtenFileFields(f *writtenFile) args { return args{&f.jobID, &f.path} }

// checkOtherWriters refuses an entry whose path has been written by a job that is neither an ancestor nor a
// descendant. Any number of jobs may leave the same folder empty, though. It needs the batch's lock.
func (t *tx) checkOtherWriters(id lifecycle.AttemptID, e Entry) error {
	query := otherJobsFiles{attempt: id}
	query.add(t, "path = ? AND NOT (is_folder AND ?)", e.Path, e.IsFolder)
	others, err := collect(t, strings.Join(query.selects, " UNION "), query.values, writtenFileFields)
	if err != nil {
		return err
	}
	for _, other := range others {
		ordered, err := t.isAncestor(id.BatchID, min(other.jobID, id.JobID), max(other.jobID, id.JobID))
		if err != nil {
			return err
		}
		if !ordered {
			return batch.Errorf(batch.CodeAlreadyExists, "job %d writes %s too, and neither it nor job %d depends on "+
				"the other; give each job a path of its own, or put one after the other",
				other.jobID, batch.Quote("batch://"+e.Path), id.JobID)
		}
	}
	return nil
}

// checkFileOrFolder refuses an entry that would make one path both a file and a folder, of which a job that reads
// it would get only one. It needs the batch's lock.
func (t *tx) checkFileOrFolder(id lifecycle.AttemptID, e Entry) error {
	var foldersAbove []string
	for folder := path.Dir(e.Path); folder != "."; folder = path.Dir(folder) {
		foldersAbove = append(foldersAbove, folder)
	}
	query := otherJobsFiles{attempt: id}
	if len(foldersAbove) > 0 {
		query.add(t, "NOT is_folder AND path IN ("+repeated("?", len(foldersAbove))+")", anys(foldersAbove)...)
	}
	if !e.IsFolder {
		// These are the paths below the entry's, since the character '0' follows '/'.
		query.add(t, "path > ? AND path < ?", e.Path+"/", e.Path+"0")
	}
	if len(query.selects) == 0 {
		return nil
	}
	var other writtenFile
	found, err := t.One(strings.Join(query.selects, " UNION ALL ")+" LIMIT 1", query.values, writtenFileFields(&other)...)
	if err != nil || !found {
		return err
	}
	return batch.Errorf(batch.CodeAlreadyExists,
		"job %d writes %s, so %s would be both a file and a folder; give each job a path of its own",
		other.jobID, batch.Quote("batch://"+other.path), batch.Quote("batch://"+min(other.path, e.Path)))
}

// endStaging publishes or drops the outputs of attempts that are being recorded as ended.
func (c *batchChange) endStaging(records []attemptRecord) error {
	hasStagedFiles, err := c.attemptsWithStagedFiles(records)
	if err != nil {
		return err
	}
	for _, record := range records {
		id := record.ID()
		// A retry's outputs take the place of all the job's earlier ones. But a service's instances share a job,
		// and must not remove each other's files.
		if record.Result.OutputsCopied && id.Number > 1 && id.Instance == 0 {
			err := c.dropChunks("file_parts", "file_parts_by_job", "batch_id = ? AND job_id = ?", args{id.BatchID, id.JobID})
			if err != nil {
				return err
			}
		}
		if hasStagedFiles[id] {
			if err := c.publishOrDrop(id, record.Result); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *tx) publishOrDrop(id lifecycle.AttemptID, result lifecycle.Result) error {
	if !result.OutputsCopied {
		return t.dropChunks("staged_parts", "staged_parts_by_attempt", stagedByAttempt, attemptValues(id))
	}
	if result.State() != batch.Success {
		if err := t.dropOverwrites(id); err != nil {
			return err
		}
	}
	return t.publishStagedFiles(id)
}

// attemptsWithStagedFiles asks for all the attempts at once, since most have none.
func (c *batchChange) attemptsWithStagedFiles(records []attemptRecord) (map[lifecycle.AttemptID]bool, error) {
	jobs := make([]batch.IDRange, len(records))
	for i, e := range records {
		jobs[i] = single(e.JobID)
	}
	staging := map[lifecycle.AttemptID]bool{}
	id := lifecycle.AttemptID{BatchID: c.row.id}
	byJob := sparseIndex{table: "staged_parts", name: "staged_parts_by_attempt", idColumn: "job_id"}
	err := byJob.eachSource(c.tx, c.row.id, idset.New(jobs), func(source string, values args) error {
		query := "SELECT DISTINCT job_id, instance, attempt" + source
		return c.Each(query, values, args{&id.JobID, &id.Instance, &id.Number}, func() error {
			staging[id] = true
			return nil
		})
	})
	return staging, err
}

// dropOverwrites drops what a failed attempt has staged in place of a parent's file, or of an uploaded one.
// Otherwise its retry would start from that half-done version, or remove the file.
func (t *tx) dropOverwrites(id lifecycle.AttemptID) error {
	query := "SELECT s.path FROM staged_parts s" + t.UseIndex("staged_parts", "staged_parts_by_attempt") + `
		WHERE s.batch_id = ? AND s.job_id = ? AND s.instance = ? AND s.attempt = ? AND s.start = 0
		AND EXISTS (SELECT 1 FROM file_parts f` + t.UseIndex("file_parts", primaryKey) + `
			WHERE f.batch_id = s.batch_id AND f.kind = ? AND f.path = s.path
			AND (f.job_id IS NULL OR f.job_id <> s.job_id))`
	paths, err := column[string](t, query, append(attemptValues(id), fileChunk)...)
	if err != nil {
		return err
	}
	return t.dropStagedFiles(id, paths...)
}

// publishStagedFiles moves an attempt's rows to file_parts, in place of any files at the same paths.
func (t *tx) publishStagedFiles(id lifecycle.AttemptID) error {
	const index = "staged_parts_by_attempt"
	staged := " FROM staged_parts" + t.UseIndex("staged_parts", index) + " WHERE " + stagedByAttempt
	paths, err := column[string](t, "SELECT path"+staged+" AND start = 0", attemptValues(id)...)
	if err != nil {
		return err
	}
	if err := t.dropFiles(BatchFolder(id.BatchID), paths...); err != nil {
		return err
	}
	const columns = "batch_id, job_id, " + entryColumns
	insert := "INSERT INTO file_parts (kind, " + columns + ") SELECT ?, " + columns + staged
	if err := t.Exec(insert, append(args{fileChunk}, attemptValues(id)...)...); err != nil {
		return err
	}
	return t.Exec(t.DeleteBy("staged_parts", index)+" WHERE "+stagedByAttempt, attemptValues(id)...)
}
