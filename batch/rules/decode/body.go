package decode

import (
	"math"
	"reflect"
	"slices"
	"strconv"
	"sync"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/jobgroup"
	"example.com/sheaf/batch/rules/units"
	"example.com/sheaf/batch/rules/validate"
)

// Job is one spec of a body. It is reused after the call that receives it, and so are the
// attributes, command and env of its Spec.
type Job struct {
	Spec batch.Spec
	// Raw is the JSON as sent, but with an array's list of items emptied. It may be kept.
	Raw []byte
	// Compact is true if Raw is known to have no white space between its tokens.
	Compact bool
	// Faults has pointers relative to the job.
	Faults validate.Faults
	// Unread is true if Spec is incomplete, because the job is no object or is too large.
	Unread bool

	// The rest is for a protocol that is translated into specs, and is zero otherwise.

	// Sent takes the place of Raw in deciding whether a request repeats an earlier one.
	Sent []byte
	// Siblings are further parents, as offsets from 0 in the same request, each below the job's own.
	Siblings []batch.IDRange
	Group    jobgroup.Ref
}

// Form is how a body holds its jobs.
type Form int

// The forms of a body. Jobs in a row (JSON Lines) are addressed as if they were a List.
const (
	List Form = iota
	Wrapped
	Single
)

// Pointer locates the i-th job in a body of this form.
func (f Form) Pointer(i int) string {
	switch f {
	case Single:
		return ""
	case Wrapped:
		return "/jobs/" + strconv.Itoa(i)
	}
	return "/" + strconv.Itoa(i)
}

// A Sink receives a body's jobs one at a time, so that they need never all be in memory decoded.
type Sink interface {
	// Begin is called once, before any job.
	Begin(Form)
	// Add stops the reading by returning an error.
	Add(*Job) error
}

// start returns a reader of the body, or the error for one that is not text or is empty.
func start(body []byte, faults *validate.Faults, ifEmpty string) (*reader, error) {
	text, err := jsonText(body)
	if err != nil {
		return nil, err
	}
	if len(text) == 0 {
		return nil, batch.Errorf(batch.CodeMalformedBody, "the body is empty; %s", ifEmpty)
	}
	return newReader(text, faults), nil
}

// Object reads a body that is one small object into the struct behind pointer, and checks its
// fields. An empty body counts as {}.
func Object(body []byte, pointer any) error {
	text, err := jsonText(body)
	if err != nil {
		return err
	}
	var faults validate.Faults
	if len(text) > 0 {
		r := newReader(text, &faults)
		defer r.release()
		r.read(pointer)
		if err := r.finish(); err != nil {
			return err
		}
	}
	validate.Tags(pointer, &faults)
	return faults.Err()
}

// Spec reads a spec that was accepted earlier. It applies no limit and none of validate.Spec.
func Spec(raw []byte) (*batch.Spec, error) {
	var spec batch.Spec
	var faults validate.Faults
	r := newReader(raw, &faults)
	defer r.release()
	r.read(&spec)
	if err := r.finish(); err != nil {
		return nil, err
	}
	return &spec, faults.Err()
}

// Item appends the variables of one of an array's items, and adds faults relative to the item.
func Item(into []batch.Var, raw []byte, faults *validate.Faults) []batch.Var {
	r := newReader(raw, faults)
	defer r.release()
	into = r.variables(into)
	if err := r.finish(); err != nil {
		faults.Addf("", "%v", err)
	}
	return into
}

var settingsFields = sync.OnceValue(func() fields { return fieldsOf(reflect.TypeFor[batch.Settings]()) })

// Create reads the body that creates a batch. Its jobs, if it has the member, come second, since
// sizing them depends on the project, which may follow them in the text.
func Create(body []byte, limits batch.Limits, faults *validate.Faults) (s batch.Settings, jobs func(Sink) error, err error) {
	r, err := start(body, faults, `send {} to open a batch, or {"jobs": […]} to submit one`)
	if err != nil {
		return s, nil, err
	}
	defer r.release()
	var list []byte
	r.budget = limits.SpecBytes
	if r.open('{', `an object such as {"jobs": […]}`) {
		for r.more() {
			if name := r.unquoted(); string(name) != "jobs" || r.peek() == 'n' {
				settingsFields().readMember(r, name, reflect.ValueOf(&s).Elem(), "jobs")
			} else if r.peek() != '[' {
				r.wrongType("a list of jobs")
			} else {
				list = r.raw()
				r.budget += int64(len(list))
			}
		}
	}
	if err := r.finish(); err != nil {
		return s, nil, err
	}
	if r.overBudget() {
		faults.Addf("", "the batch's own fields take %d bytes, more than the limit of %d", len(r.text)-len(list), limits.SpecBytes)
		return s, nil, faults.Err()
	}
	validate.Tags(&s, faults)
	validate.Labels(s.Name, s.Attributes, faults)
	if list == nil {
		return s, nil, nil
	}
	return s, func(sink Sink) error {
		r := newReader(list, faults)
		defer r.release()
		sink.Begin(Wrapped)
		return r.jobList("/jobs", limits, sink)
	}, nil
}

// Bunch reads a list of jobs, {"jobs": […]}, or one or more jobs in a row.
func Bunch(body []byte, limits batch.Limits, faults *validate.Faults, sink Sink) error {
	r, err := start(body, faults, "send a job, a list of jobs, or JSON Lines")
	if err != nil {
		return err
	}
	defer r.release()
	form := formOf(r.text)
	sink.Begin(form)
	switch {
	case r.peek() == '[':
		err = r.jobList("", limits, sink)
	case form == Wrapped:
		err = r.wrappedJobs(limits, sink)
	default:
		err = r.jobs(func() bool { return !r.atEnd() }, limits, sink)
	}
	if err != nil {
		return err
	}
	return r.finish()
}

// formOf looks no further than the end of the first object.
func formOf(text []byte) Form {
	r := newReader(text, new(validate.Faults))
	defer r.release()
	switch r.peek() {
	case '[':
		return List
	case '{':
		for r.delimiter(); r.more(); r.raw() {
			if string(r.unquoted()) == "jobs" {
				return Wrapped
			}
		}
	default:
		r.raw()
	}
	if r.atEnd() {
		return Single
	}
	return List
}

func (r *reader) wrappedJobs(limits batch.Limits, sink Sink) error {
	for r.delimiter(); r.more(); {
		if string(r.unquoted()) == "jobs" {
			if err := r.jobList("/jobs", limits, sink); err != nil {
				return err
			}
		} else if !r.skipped() {
			r.raw()
			r.faultf(`unknown field; a bunch has only "jobs", and a batch's own fields go to POST /batches`)
		}
	}
	return nil
}

func (r *reader) jobList(pointer string, limits batch.Limits, sink Sink) error {
	if !r.open('[', "a list of jobs") {
		return nil
	}
	if r.peek() == ']' {
		r.faults.Addf(pointer, "the list of jobs is empty; send at least one")
	}
	return r.jobs(r.more, limits, sink)
}

var specReader = sync.OnceValue(func() readFunc { return compile(reflect.TypeFor[batch.Spec]()) })

func (r *reader) jobs(more func() bool, limits batch.Limits, sink Sink) error {
	var job Job
	readSpec, spec := specReader(), reflect.ValueOf(&job.Spec).Elem()
	outer := r.faults
	r.faults, r.base, r.maxItems = &job.Faults, r.dec.StackDepth(), limits.JobsPerRequest
	defer func() { r.faults, r.base, r.budget = outer, 0, math.MaxInt64 }()
	for more() {
		job = Job{Unread: r.peek() != '{'}
		first := r.nextOffset()
		r.budget, r.items, r.spaced = first+limits.SpecBytes, span{}, false
		readSpec(r, spec)
		if r.err != nil {
			break
		}
		job.Raw, job.Compact = r.text[first:r.dec.InputOffset()], !r.spaced
		if r.items.end > r.items.start {
			job.Raw = slices.Concat(r.text[first:r.items.start], r.text[r.items.end:r.dec.InputOffset()])
		}
		if size := int64(len(job.Raw)); size > limits.SpecBytes {
			job.Unread = true
			job.Faults.Addf("", "this job's spec is %d bytes, more than the limit of %d (%s)", size, limits.SpecBytes, units.FormatBytes(limits.SpecBytes))
		}
		if err := sink.Add(&job); err != nil {
			return err
		}
		r.spare.argv, r.spare.env = job.Spec.Command.Argv[:0], job.Spec.Env[:0]
		if labels := job.Spec.Attributes; len(labels) <= 8 { // clearing a large map costs its size every time
			clear(labels)
			r.spare.labels = labels
		}
	}
	return r.syntaxError()
}
