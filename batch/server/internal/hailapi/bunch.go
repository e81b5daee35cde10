package hailapi

import (
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/decode"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/units"
	"example.com/sheaf/batch/rules/validate"
)

// numbering says how a bunch's relative ids become the batch's.
type numbering struct {
	// start is the update's first id, or 0 if the service is to give the ids.
	start int64
	// total is set if the bunch must be the whole update.
	total *int64
}

// translator turns Hail's jobs into native ones, a job at a time. The sink keeps only a job's
// stored JSON and its parents, so all else is used again for the next.
type translator struct {
	ids     numbering
	regions []string
	limits  batch.Limits
	sizer   sizer

	*parser
	job   decode.Job
	sent  sentJob
	id    int64
	spare []byte
}

// feed reads a list of jobs into the sink, and adds what is wrong with them to faults.
func (t *translator) feed(bunch []byte, faults *validate.Faults, sink decode.Sink) error {
	t.parser = newParser(bunch, faults)
	t.job.Spec.Attributes = map[string]string{}
	sink.Begin(decode.List)
	var n int64
	var refused bool
	var stop error
	t.list(func() {
		t.faults, t.base = &t.job.Faults, 1
		stop = t.translate(n)
		if stop == nil && t.Err() == nil {
			refused = refused || t.job.Unread
			stop = sink.Add(&t.job)
		}
		n++
		if stop != nil {
			t.Stop()
		}
	})
	if stop != nil {
		return stop
	}
	switch err := t.finish(); {
	case err != nil:
		return err
	case refused || n == 0 && faults.Len() > 0:
		return faults.Err()
	case n == 0:
		return validate.Invalidf("", "is an empty bunch; send at least one job")
	case t.ids.total != nil && n != *t.ids.total:
		return wrongJobCount(*t.ids.total, n)
	}
	return nil
}

// translate reads the job at a position into t.job.
func (t *translator) translate(position int64) error {
	last := &t.job.Spec
	labels := last.Attributes
	clear(labels)
	if len(t.sent.attributes) > 1<<10 { // clearing a large map costs its size every time
		labels = map[string]string{}
	}
	t.job = decode.Job{Spec: batch.Spec{Attributes: labels, Command: batch.Command{Argv: last.Command.Argv[:0]}, Env: last.Env[:0]}}
	t.sent = sentJob{alwaysCopyOutput: true, maxAttempts: defaultMaxAttempts, notes: t.sent.notes[:0]}
	t.job.Sent = t.object(t.readMember, "job_id")
	if t.Err() != nil {
		return nil // feed reports it
	}
	if size := int64(len(t.job.Sent)); size > t.limits.SpecBytes {
		t.failf("", "is %d bytes, more than the limit of %d (%s)", size, t.limits.SpecBytes, units.FormatBytes(t.limits.SpecBytes))
	}
	if t.job.Sent != nil {
		t.settleCommand()
		t.settleIDs(position)
		if err := t.settleResources(); err != nil {
			return err
		}
	}
	// The sink's own checks would only repeat these faults, under the native names.
	t.job.Unread = t.faults.Len() > 0
	if !t.job.Unread {
		t.job.Raw, t.job.Group = t.store(), t.sent.group.Ref
	}
	return nil
}

// store returns the job's native JSON, cut from a block that many jobs share.
func (t *translator) store() []byte {
	const blockBytes, mostAdded = 64 << 10, 256
	if room := len(t.job.Sent) + mostAdded; cap(t.spare) < room {
		t.spare = make([]byte, 0, max(room, min(int(t.Offset())+len(t.Rest()), blockBytes)))
	}
	stored := t.appendStored(t.spare)
	t.spare = stored[len(stored):]
	return slices.Clip(stored)
}

func (t *translator) settleCommand() {
	switch s := &t.sent; {
	case s.hasProcess && s.hasOldCommand:
		t.failf("/process", "cannot be given together with the deprecated keys command and image")
	case s.hasProcess:
	case !s.hasOldCommand:
		t.failf("/process", "is required")
	case s.command == nil:
		t.failf("/command", "is required with image")
	case s.image == nil:
		t.failf("/image", "is required with command")
	}
}

func (t *translator) settleIDs(position int64) {
	s, job, start := &t.sent, &t.job, t.ids.start
	switch total := t.ids.total; {
	case s.id == 0:
		return // reported as missing
	case total != nil && s.id > *total:
		t.failf("/job_id", "%d is out of range: n_jobs is %d", s.id, *total)
	case total != nil && s.id != position+1:
		t.failf("/job_id", "must be %d, not %d: ids start at 1 and rise by 1", position+1, s.id)
	case start+s.id-1 > batch.MaxJobID:
		t.failf("/job_id", "%d is out of range", s.id)
	}
	if s.hasOldParents {
		s.absoluteParents = s.oldParents
	}
	for i, parent := range s.updateParents {
		if parent.First >= s.id {
			t.failf("/in_update_parent_ids", "must be lower than the job's own id, which is %d; %d is not", s.id, parent.First)
		}
		s.updateParents[i] = single(parent.First + start - 1)
	}
	job.Spec.ParentIDs = s.absoluteParents
	if start == 0 {
		job.Siblings = s.updateParents
	} else if t.id, job.Spec.JobID = start+s.id-1, &t.id; s.absoluteParents == nil {
		job.Spec.ParentIDs = s.updateParents
	} else {
		job.Spec.ParentIDs = append(s.absoluteParents, s.updateParents...)
	}
	if hasRepeat(job.Spec.ParentIDs) || hasRepeat(job.Siblings) {
		t.failf("", "has a duplicate parent")
	}
}

func single(id int64) batch.IDRange { return batch.IDRange{First: id, Last: id} }

func hasRepeat(ids []batch.IDRange) bool {
	return len(ids) > 1 && idset.New(slices.Clone(ids)).Len() < int64(len(ids))
}

func (t *translator) settleResources() (err error) {
	s := &t.sent
	if s.pvcSize != "" {
		if s.request.storage != "" {
			t.failf("/pvc_size", "is another name for resources.storage; give one")
		}
		s.request.storage = s.pvcSize
	}
	s.request.form2020 = !s.hasProcess
	s.sized, err = t.sizer.size(s.request)
	if err != nil {
		return err
	}
	for _, fault := range s.sized.faults {
		t.failf(fault.Pointer, "%s", fault.Detail)
	}
	t.job.Spec.Resources = s.sized.resources
	return nil
}
