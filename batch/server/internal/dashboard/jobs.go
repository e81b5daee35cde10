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
	"example.com/sheaf/batch/rules/query"
)

type jobView struct {
	batch.Job
	Batch batch.Batch
	Asked *batch.Spec
	// Command and SpecText are for people to read.
	Command, SpecText string
	Relatives         query.Relatives
	// Rollout is nil unless the job is a service.
	Rollout *rolloutView
	// Attempt and Instance select the log at LogPath, which is empty if nothing has run.
	Attempt   int
	Instance  *int64
	LogPath   string
	Editable  bool
	WillRerun bool
}

func (c *call) readJob() (j jobView, err error) {
	j.Job, err = c.App.Job(c.Context(), c.Caller, c.batchID(), c.jobID())
	if err != nil {
		return j, err
	}
	j.Batch, err = c.App.Batch(c.Context(), c.Caller, j.BatchID, nil)
	if err != nil {
		return j, err
	}
	j.Asked, err = decode.Spec(j.Spec)
	if err != nil {
		return j, err
	}
	var indented bytes.Buffer
	err = json.Indent(&indented, j.Spec, "", "  ")
	j.Command, j.SpecText = commandLine(j.Asked.Command), indented.String()
	j.Editable = j.Batch.User == c.Caller.Name && j.State != batch.Success && (j.State != batch.Running || j.Granted.Instances > 0)
	j.WillRerun = j.State.Ended() && j.Batch.Complete
	return j, err
}

func showJob(c *call) error {
	const shownRelatives = 20
	j, err := c.readJob()
	if err != nil {
		return err
	}
	j.Relatives, err = c.App.Relatives(c.Context(), c.Caller, j.Job, shownRelatives)
	if err != nil {
		return err
	}
	if j.Granted.Instances > 0 {
		j.Rollout, err = c.readRollout(j.Job)
		if err != nil {
			return err
		}
	}
	j.chooseLog(int(c.number("attempt")), c.optional("instance"))
	return c.show(c.faults.Err(), "job", jobTitle(j.Job), j)
}

// chooseLog pins the latest attempt if none is asked for, so that the address changes when another begins.
func (j *jobView) chooseLog(attempt int, instance *int64) {
	latest, query := 0, url.Values{}
	if n := len(j.Attempts); n > 0 {
		latest = j.Attempts[n-1].Number
	}
	if instance != nil && j.Rollout != nil {
		if i := slices.IndexFunc(j.Rollout.Instances, func(in batch.Instance) bool { return int64(in.Instance) == *instance }); i >= 0 {
			j.Instance, latest = instance, j.Rollout.Instances[i].Attempt
			query.Set("instance", fmt.Sprint(*instance))
		}
	}
	j.Attempt = latest
	if attempt > 0 {
		j.Attempt = min(attempt, latest)
	}
	query.Set("attempt", fmt.Sprint(j.Attempt))
	if j.Attempt > 0 {
		j.LogPath = jobPath(j.BatchID, j.JobID) + "/log?" + query.Encode()
	}
}

// commandLine writes a command as it would be typed into a shell.
func commandLine(c batch.Command) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./=:,@%+"
	if c.Argv == nil {
		return c.Shell
	}
	quoted := slices.Clone(c.Argv)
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
	return c.finish(err, c.jobPath(), "The job is cancelled.")
}

func changeJob(c *call) error {
	change, guard := batch.JobChange{Priority: c.priority()}, c.guard()
	if err := c.check(&change); err != nil {
		return err
	}
	_, err := c.App.ChangeJob(c.Context(), c.Caller, c.batchID(), c.jobID(), *change.Priority, guard)
	return c.finish(err, c.jobPath(), "The job's priority is changed.")
}

// EarlierAttempt is the one before that whose log is shown.
func (j jobView) EarlierAttempt() int { return j.Attempt - 1 }
