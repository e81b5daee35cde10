package cli

import (
	"fmt"
	"regexp"

	"example.com/sheaf/batch"
)

var keptFilePattern = regexp.MustCompile(`^` + batch.KeptFolders + `/\d+/`)

// noteKeptFiles says where the files of jobs without output_files are, if there are any. A failure
// here is only noted, since the exit code must tell how the batch went.
func (s *session) noteKeptFiles(b batch.Batch) {
	first, err := s.client.BatchFiles(b.ID).First(s.ctx, batch.KeptFolders)
	if err != nil {
		s.notef("The kept files cannot be looked up: %s", clean(err.Error()))
		return
	}
	// Digits come before letters, so a named output under the same folder does not hide the kept ones.
	if first == nil || !keptFilePattern.MatchString(first.Path) {
		return
	}
	place := batch.KeptFolders + "/JOB_ID/"
	if b.NJobs == 1 {
		place = keptFilePattern.FindString(first.Path)
	}
	s.notef("Files are kept in batch://%s. To fetch them: sheaf files get %d %s batch-%[2]d",
		place, b.ID, batch.KeptFolders)
}

// describeKeptFiles is "" for a job that has none.
func (s *session) describeKeptFiles(job batch.Job) string {
	folder := batch.KeptFolder(job.JobID)
	first, err := s.client.BatchFiles(job.BatchID).First(s.ctx, folder)
	switch {
	case err != nil:
		return "cannot be looked up: " + err.Error()
	case first == nil:
		return ""
	}
	return fmt.Sprintf("batch://%s/; to fetch them: sheaf files get %d %[1]s batch-%[2]d/%[3]d",
		folder, job.BatchID, job.JobID)
}
