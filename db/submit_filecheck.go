package db

import "example.com/sheaf/batch"

// StagedBunch is a bunch of an open update.
type StagedBunch struct {
	IDs    batch.IDRange
	Object string
	// HasFiles is Plan.HasFiles.
	HasFiles bool
}

// FileCheck returns an error if an update must not be committed because of the files that its jobs
// share. It gets all of the update's bunches, in order of id, and is called with no lock held.
type FileCheck func([]StagedBunch) error

// fileCheckNeededError is no failure, but a request to Commit, which never returns it. It is an error so that
// the transaction rolls back, and the FileCheck can run without holding locks.
type fileCheckNeededError struct {
	bunches []StagedBunch
	// size is the number of jobs in the bunches.
	size int64
}

func (*fileCheckNeededError) Error() string {
	return "the files of the update's jobs have not been compared"
}

// askForFileCheck returns the fileCheckNeededError for an update that has all of its size jobs.
func (t *tx) askForFileCheck(u *updateRow, size int64) error {
	needed := &fileCheckNeededError{}
	query := "SELECT start_job_id, start_job_id + n_jobs - 1, object_name, has_files FROM bunches" +
		" WHERE batch_id = ? AND " + between("start_job_id", u.ids()) + " AND state = ? ORDER BY start_job_id"
	var b StagedBunch
	fields := args{&b.IDs.First, &b.IDs.Last, &b.Object, &b.HasFiles}
	err := t.Each(query, args{u.batchID, bunchWhole}, fields, func() error {
		needed.bunches = append(needed.bunches, b)
		needed.size += b.IDs.Len()
		return nil
	})
	if err != nil {
		return err
	}
	if needed.size != size {
		return damaged("an update's staging counter", nil)
	}
	return needed
}
