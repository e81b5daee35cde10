package dashboard

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/decode"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/query"
)

// jobView is what the pages of one job show.
type jobView struct {
	batch.Job
	Batch batch.Batch
	// Asked is the job's spec, decoded.
	Asked *batch.Spec
	// Command and SpecText are for people to read.
	Command, SpecText string
	Relatives         query.Relatives
	// Rollout is nil unless the job is a service.
	Rollout *rolloutView
	// Attempt and Instance select the log at LogPath, which is empty if nothing has run.
	Attempt  int
	Instance *int64
	LogPath  string
	// Editable is true if the caller may replace the spec now.
	Editable bool
	// WillRerun is true if the editor should offer to rerun the batch.
	WillRerun bool
}

// NParents is how many parents the job has.
func (view jobView) NParents() int { return int(idset.Set(view.ParentRanges).Len()) }

// EarlierAttempt is the number of the attempt before the one whose log is shown.
func (view jobView) EarlierAttempt() int { return view.Attempt - 1 }

func (c *call) readJob() (jobView, error) {
	job, err := c.App.Job(c.Context(), c.Caller, c.batchID(), c.jobID())
	if err != nil {
		return jobView{}, err
	}
	status, err := c.App.Batch(c.Context(), c.Caller, job.BatchID, nil)
	if err != nil {
		return jobView{}, err
	}
	spec, err := decode.Spec(job.Spec)
	if err != nil {
		return jobView{}, err
	}
	var indented bytes.Buffer
	if err := json.Indent(&indented, job.Spec, "", "  "); err != nil {
		return jobView{}, err
	}
	isService := job.Granted.IsService()
	replaceable := job.State != batch.Success && (job.State != batch.Running || isService)
	return jobView{
		Job:       job,
		Batch:     status,
		Asked:     spec,
		Command:   commandLine(spec.Command),
		SpecText:  indented.String(),
		Editable:  replaceable && status.User == c.Caller.Name,
		WillRerun: job.State.Ended() && status.Complete,
	}, nil
}

func showJob(c *call) error {
	const shownRelatives = 20
	view, err := c.readJob()
	if err != nil {
		return err
	}
	view.Relatives, err = c.App.Relatives(c.Context(), c.Caller, view.Job, shownRelatives)
	if err != nil {
		return err
	}
	if view.Granted.IsService() {
		view.Rollout, err = c.readRollout(view.Job)
		if err != nil {
			return err
		}
	}
	view.chooseLog(int(c.number("attempt")), c.optionalNumber("instance"))
	return c.show(c.faults.Err(), "job", jobTitle(view.Job), view)
}

// chooseLog selects the log to show. If no attempt is asked for, it names the latest, so that the
// log's address changes when another attempt begins.
func (view *jobView) chooseLog(attempt int, instance *int64) {
	latest := 0
	if n := len(view.Attempts); n > 0 {
		latest = view.Attempts[n-1].Number
	}
	parameters := url.Values{}
	if instance != nil && view.Rollout != nil {
		instances := view.Rollout.Instances
		i := slices.IndexFunc(instances, func(each batch.Instance) bool { return int64(each.Instance) == *instance })
		if i >= 0 {
			view.Instance = instance
			latest = instances[i].Attempt
			parameters.Set("instance", fmt.Sprint(*instance))
		}
	}
	view.Attempt = latest
	if attempt > 0 {
		view.Attempt = min(attempt, latest)
	}
	if view.Attempt > 0 {
		parameters.Set("attempt", fmt.Sprint(view.Attempt))
		view.LogPath = jobPath(view.BatchID, view.JobID) + "/log?" + parameters.Encode()
	}
}

// commandLine writes a command as it would be typed into a shell.
func commandLine(command batch.Command) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./=:,@%+"
	if command.Argv == nil {
		return command.Shell
	}
	quoted := slices.Clone(command.Argv)
	for i, word := range quoted {
		if word == "" || strings.Trim(word, plain) != "" {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

func (c *call) jobPath() string { return jobPath(c.batchID(), c.jobID()) }

func cancelJob(c *call) error {
	_, err := c.App.CancelJob(c.Context(), c.Caller, c.batchID(), c.jobID())
	return c.redirectOnSuccess(err, c.jobPath(), "The job is cancelled.")
}

func changeJob(c *call) error {
	change := batch.JobChange{Priority: c.priority()}
	guard := c.guard()
	if err := c.validate(&change); err != nil {
		return err
	}
	_, err := c.App.ChangeJob(c.Context(), c.Caller, c.batchID(), c.jobID(), *change.Priority, guard)
	return c.redirectOnSuccess(err, c.jobPath(), "The job's priority is changed.")
}
