package cli

import (
	"errors"
	"fmt"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/client"
)

// selection is the jobs that may be replaced, and their name.
type selection struct {
	ids  []int64
	name string
}

// selectJobs also returns the arguments that follow the jobs.
func (r *replacer) selectJobs(args []string) (jobs selection, rest []string, err error) {
	switch {
	case r.name == "" && len(args) > 1:
		jobs, err = r.selectOne(args[:2])
		return jobs, args[2:], err
	case r.name != "" && len(args) <= 2:
		jobs, err = r.selectByName()
		return jobs, args[1:], err
	}
	return selection{}, nil, errors.New("give either a job's id or --name")
}

func (r *replacer) selectOne(args []string) (selection, error) {
	t, err := r.parseTarget(args)
	if _, isRefusal := errors.AsType[*client.Error](err); isRefusal {
		return selection{}, err
	}
	if err != nil {
		return selection{}, fmt.Errorf("%w (JOB is one job, and --name every job of a name)", err)
	}
	job, err := r.client.Job(r.ctx, t.batch, t.job)
	return selection{ids: []int64{t.job}, name: job.Name}, err
}

func (r *replacer) selectByName() (selection, error) {
	jobs := selection{name: r.name}
	bar := r.newProgressBar()
	defer bar.clear()
	var found int64
	for job, err := range r.client.Jobs(r.ctx, r.batchID, jobsNamed(r.name)) {
		if err != nil {
			return selection{}, err
		}
		found++
		if found%largestPage == 0 {
			bar.show(0, 0, count(found, "job")+" found")
		}
		if job.State != batch.Success {
			jobs.ids = append(jobs.ids, job.JobID)
		}
	}
	if found == 0 {
		return selection{}, fmt.Errorf("batch %d has no job named %s", r.batchID, batch.Quote(r.name))
	}
	return jobs, nil
}
