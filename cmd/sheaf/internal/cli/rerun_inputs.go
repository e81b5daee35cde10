package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/client"
	"example.com/sheaf/batch/jobfile"
	"example.com/sheaf/batch/rules/lifecycle"
)

// rerunInputs compares the local inputs of a batch's unsuccessful jobs with their uploads.
type rerunInputs struct {
	*session
	batchID int64
	bar     *progressBar

	// whyNotCompared completes the sentence "batch N ...". It is empty if the inputs were compared.
	whyNotCompared string
	changed        []changedUpload
}

// changedUpload is the inputs of one record that are no longer as they were uploaded.
type changedUpload struct {
	record  *uploadRecord
	inputs  []jobfile.LocalInput
	changes []string
}

// maxElementsRead is the longest array by count whose elements are read, one by one, to learn which inputs they take.
const maxElementsRead = 10_000

func (r *rerunInputs) findChanged() error {
	records, err := r.ownRecords()
	if err != nil || len(records) == 0 {
		return err
	}
	// unread shrinks to the inputs that no job to be rerun takes. Such a job may have been replaced.
	unread := map[string]bool{}
	for _, record := range records {
		for _, input := range record.Inputs {
			unread[input.Remote] = true
		}
	}
	var mu sync.Mutex
	err = r.eachUnsuccessfulJob(func(job batch.Job) (more bool, _ error) {
		mu.Lock()
		defer mu.Unlock()
		for _, input := range inputsOf(job) {
			delete(unread, input.From)
		}
		if isCounted(job.Array) && job.Array.Count > maxElementsRead {
			clear(unread) // Some element may have been given any of them.
		}
		return len(unread) > 0, nil
	})
	if err != nil {
		return err
	}
	for _, record := range records {
		isUnread := func(input jobfile.LocalInput) bool { return unread[input.Remote] }
		inputs := slices.DeleteFunc(slices.Clone(record.Inputs), isUnread)
		if err := r.compare(record, inputs); err != nil {
			return err
		}
	}
	return nil
}

// ownRecords returns none for another user's batch, whose records must not choose which of this user's files are read.
func (r *rerunInputs) ownRecords() ([]*uploadRecord, error) {
	b, err := r.client.Batch(r.ctx, r.batchID)
	if err != nil {
		return nil, err
	}
	me, err := r.client.Me(r.ctx)
	if err != nil {
		return nil, err
	}
	switch {
	case !b.Complete:
		r.whyNotCompared = "has not ended"
		return nil, nil
	case b.User != me.Name:
		r.whyNotCompared = "belongs to " + b.User
		return nil, nil
	}
	records, err := readRecords(r.ctx, r.client.BatchFiles(r.batchID))
	if len(records) == 0 {
		r.whyNotCompared = "has no record of local inputs; give its jobs new ones with `sheaf replace`"
	}
	return records, err
}

// compare adds to changed. An input that is not on this machine at all has nothing new to send, and is passed over.
func (r *rerunInputs) compare(record *uploadRecord, inputs []jobfile.LocalInput) error {
	now := r.newUploader(record.Dir, record.Folder, r.bar)
	var present []jobfile.LocalInput
	for _, input := range inputs {
		found, err := now.inputs.Add(input.From, true)
		if err != nil {
			return err
		}
		if len(found.Files) > 0 {
			present = append(present, input)
		}
	}
	if err := now.digest(r.ctx, now.inputs.Uploads); err != nil {
		return err
	}
	earlier, err := findEarlierUpload(r.ctx, r.client.BatchFiles(r.batchID), record, present)
	if err != nil {
		return err
	}
	var before []string
	for _, input := range present {
		before = append(before, input.Files...)
	}
	changes, err := earlier.changes(r.ctx, now, before, now.inputs.Uploads)
	if err != nil || len(changes) == 0 {
		return err
	}
	touched := map[string]bool{}
	for _, c := range changes {
		touched[c.path] = true
	}
	isTouched := func(path string) bool { return touched[path] }
	upload := changedUpload{record: record, changes: describeChanges(changes)}
	for _, input := range present {
		found, _ := now.inputs.Add(input.From, true) // It was found above, and is remembered.
		if slices.ContainsFunc(input.Files, isTouched) || slices.ContainsFunc(found.Files, isTouched) {
			upload.inputs = append(upload.inputs, input)
		}
	}
	r.changed = append(r.changed, upload)
	return nil
}

// statesToRerun returns the states, as users see them, of the jobs that a rerun starts from.
func statesToRerun() []batch.JobState {
	var states []batch.JobState
	for state := lifecycle.Pending; state.Valid(); state++ {
		if state.NeedsRerun() && !slices.Contains(states, state.Shown()) {
			states = append(states, state.Shown())
		}
	}
	return states
}

var errEnoughJobs = errors.New("no more jobs are needed")

// eachUnsuccessfulJob calls visit for several jobs at a time, until it wants no more.
func (r *rerunInputs) eachUnsuccessfulJob(visit func(batch.Job) (more bool, _ error)) error {
	group, ctx := errgroup.WithContext(r.ctx)
	group.SetLimit(requestsAtOnce)
	query := jobsNamed("")
	query.States = statesToRerun()
	var listErr error
	var seen int64
	for summary, err := range r.client.Jobs(ctx, r.batchID, query) {
		listErr = cmp.Or(err, ctx.Err())
		if listErr != nil {
			break
		}
		seen++
		r.bar.show(0, 0, count(seen, "job")+" read")
		group.Go(func() error {
			job, err := r.client.Job(ctx, r.batchID, summary.JobID)
			if err != nil {
				return err
			}
			more, err := visit(job)
			if err != nil {
				return err
			}
			if !more {
				return errEnoughJobs
			}
			return nil
		})
	}
	err := cmp.Or(group.Wait(), listErr)
	if errors.Is(err, errEnoughJobs) {
		return nil
	}
	return err
}

func inputsOf(job batch.Job) (inputs []batch.FileCopy) {
	// The server has checked the list, which may be absent.
	_ = json.Unmarshal(parseObject(job.Spec)["input_files"], &inputs)
	return inputs
}

func (r *rerunInputs) noteChanged() {
	for _, upload := range r.changed {
		changes := clean(firstFew(upload.changes, "; "))
		from := upload.record.Origin
		if from == thisOrigin() {
			r.notef("Since the upload of the jobs' local inputs, %s.", changes)
		} else {
			r.notef("The local inputs here differ from those uploaded from %s. Compared with those, %s.",
				clean(from.Host), changes)
		}
	}
	if len(r.changed) > 0 {
		r.notef("This run uses the old copies. To give the new ones to the jobs that do not succeed, "+
			"once the batch has ended: sheaf rerun %d --upload", r.batchID)
	}
}

// sendChanged uploads the changed inputs to new folders, and points the unsuccessful jobs there.
// What the other jobs have read stays as it is.
func (r *rerunInputs) sendChanged() error {
	if r.whyNotCompared != "" {
		return fmt.Errorf("--upload cannot be used, since batch %d %s", r.batchID, r.whyNotCompared)
	}
	if len(r.changed) == 0 {
		r.notef("No changed local input was found on this machine, so nothing is uploaded.")
		return nil
	}
	defer r.bar.clear()
	moved := map[string]string{}
	for _, upload := range r.changed {
		fresh := r.newUploader(upload.record.Dir, laterUploadsFolder(""), r.bar)
		for _, input := range upload.inputs {
			found, err := fresh.inputs.Add(input.From, false)
			if err != nil {
				return err
			}
			moved[input.Remote] = found.Remote
		}
		if err := fresh.sendAll(r.ctx, r.batchID, ""); err != nil {
			return err
		}
		r.notef("Uploaded %s, since %s.", describeUploads(fresh.sent), clean(firstFew(upload.changes, "; ")))
	}
	return r.eachUnsuccessfulJob(func(job batch.Job) (bool, error) { return true, r.moveInputs(job, moved) })
}

// moveInputs gives each of a job's inputs that is in moved its new place.
func (r *rerunInputs) moveInputs(job batch.Job, moved map[string]string) error {
	inputs := inputsOf(job)
	changed := false
	for i, input := range inputs {
		if place, ok := moved[input.From]; ok {
			inputs[i].From = place
			changed = true
		}
	}
	if !changed {
		return nil
	}
	spec := parseObject(job.Spec)
	spec["input_files"] = encodeJSON(inputs)
	_, err := r.client.PutSpec(r.ctx, r.batchID, job.JobID, encodeJSON(spec), client.IfVersion(job.Version), r.reason())
	return err
}
