// Package decode reads JSON request bodies into the types of package batch. Unlike an ordinary
// unmarshaller it carries on past a wrong or unknown field, so that a caller hears of every fault
// at once, each with its JSON Pointer. Only a syntax error stops it.
//
// Start at Create and Bunch. A new field of an ordinary Go type needs no change here, since value.go reads
// structs by their json tags; a type with several JSON forms needs a reader in forms.go.
//
// Decoded strings share the body's memory, so the caller must not change a body afterwards.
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

// Job is one spec of a body. A Sink must not keep it, nor the attributes, command and env of its Spec, since
// their memory is used again for the next job.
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

	// The other fields are set only for Hail's jobs, which are translated into specs.

	// Sent takes the place of Raw in deciding whether a request repeats an earlier one.
	Sent []byte
	// Siblings are further parents, as offsets from 0 in the same request, each below the job's own.
	Siblings []batch.IDRange
	Group    jobgroup.Ref
}

// Form is how a body holds its jobs.
type Form int

// The forms of a body.
const (
	// List is a list of jobs. Jobs in a row (JSON Lines) are addressed as if they were one.
	List Form = iota
	// Wrapped is an object whose member "jobs" is the list.
	Wrapped
	// Single is one job.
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

// openBody returns a reader of the body, or the error for one that is not text or is empty.
func openBody(body []byte, faults *validate.Faults, ifEmpty string) (*reader, error) {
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

// Create reads the body that creates a batch, and returns the batch's settings. If the body has the member "jobs",
// it also returns a function that reads those. They are read second because sizing them depends on the project,
// which may follow them in the text.
func Create(body []byte, limits batch.Limits, faults *validate.Faults) (batch.Settings, func(Sink) error, error) {
	var settings batch.Settings
	r, err := openBody(body, faults, `send {} to open a batch, or {"jobs": […]} to submit one`)
	if err != nil {
		return settings, nil, err
	}
	defer r.release()
	r.limitOffset = limits.SpecBytes
	jobList := r.readSettings(&settings)
	if err := r.finish(); err != nil {
		return settings, nil, err
	}
	if r.isPastLimit() {
		faults.Addf("", "the batch's own fields take %d bytes, more than the limit of %d",
			len(r.text)-len(jobList), limits.SpecBytes)
		return settings, nil, faults.Err()
	}
	validate.Tags(&settings, faults)
	validate.Labels(settings.Name, settings.Attributes, faults)
	if jobList == nil {
		return settings, nil, nil
	}
	readJobs := func(sink Sink) error {
		r := newReader(jobList, faults)
		defer r.release()
		sink.Begin(Wrapped)
		return r.readJobList("/jobs", limits, sink)
	}
	return settings, readJobs, nil
}

// readSettings consumes a batch's object, and returns the JSON of its list of jobs, or nil. That list does not count
// towards the limit.
func (r *reader) readSettings(settings *batch.Settings) (jobList []byte) {
	if !r.open('{', `an object such as {"jobs": […]}`) {
		return nil
	}
	for r.More() {
		name := r.ReadString()
		switch {
		case name != "jobs" || r.Peek() == 'n':
			settingsFields().readMember(r, name, reflect.ValueOf(settings).Elem(), "jobs")
		case r.Peek() != '[':
			r.wrongType("a list of jobs")
		default:
			jobList = r.ReadValue()
			r.limitOffset += int64(len(jobList))
		}
	}
	return jobList
}

// Bunch reads a list of jobs, {"jobs": […]}, or one or more jobs in a row.
func Bunch(body []byte, limits batch.Limits, faults *validate.Faults, sink Sink) error {
	r, err := openBody(body, faults, "send a job, a list of jobs, or JSON Lines")
	if err != nil {
		return err
	}
	defer r.release()
	form := formOf(r.text)
	sink.Begin(form)
	switch {
	case r.Peek() == '[':
		err = r.readJobList("", limits, sink)
	case form == Wrapped:
		err = r.readWrappedJobs(limits, sink)
	default:
		err = r.readJobs(func() bool { return !r.atEnd() }, limits, sink)
	}
	if err != nil {
		return err
	}
	return r.finish()
}

// formOf finds a body's form. It looks no further than the end of the first object.
func formOf(text []byte) Form {
	r := newReader(text, new(validate.Faults))
	defer r.release()
	switch r.Peek() {
	case '[':
		return List
	case '{':
		r.ReadToken()
		for r.More() {
			if r.ReadString() == "jobs" {
				return Wrapped
			}
			r.ReadValue()
		}
	default:
		r.ReadValue()
	}
	if r.atEnd() {
		return Single
	}
	return List
}

func (r *reader) readWrappedJobs(limits batch.Limits, sink Sink) error {
	r.ReadToken()
	for r.More() {
		name := r.ReadString()
		if name == "jobs" {
			if err := r.readJobList("/jobs", limits, sink); err != nil {
				return err
			}
		} else if !r.skipIfAbsent() {
			r.ReadValue()
			r.faultf(`unknown field; a bunch has only "jobs", and a batch's own fields go to POST /batches`)
		}
	}
	return nil
}

func (r *reader) readJobList(pointer string, limits batch.Limits, sink Sink) error {
	if !r.open('[', "a list of jobs") {
		return nil
	}
	if r.Peek() == ']' {
		r.faults.Addf(pointer, "the list of jobs is empty; send at least one")
	}
	return r.readJobs(r.More, limits, sink)
}

var specReader = sync.OnceValue(func() readFunc { return compile(reflect.TypeFor[batch.Spec]()) })

// readJobs gives the sink one job after another, for as long as more reports that there is one.
func (r *reader) readJobs(more func() bool, limits batch.Limits, sink Sink) error {
	var job Job
	readSpec := specReader()
	spec := reflect.ValueOf(&job.Spec).Elem()

	// Within a job, faults go to the job's own list.
	bodyFaults := r.faults
	r.faults = &job.Faults
	r.faultDepth = r.Depth()
	r.maxItems = limits.JobsPerRequest
	defer func() {
		r.faults = bodyFaults
		r.faultDepth = 0
		r.limitOffset = math.MaxInt64
	}()

	for more() {
		job = Job{Unread: r.Peek() != '{'}
		start := r.NextOffset()
		r.limitOffset = start + limits.SpecBytes
		r.items = span{}
		r.sawSpace = false
		readSpec(r, spec)
		if r.err != nil {
			break
		}
		job.Compact = !r.sawSpace
		job.Raw = r.Since(start)
		if r.items.end > r.items.start {
			job.Raw = slices.Concat(r.text[start:r.items.start], r.Since(r.items.end))
		}
		size := int64(len(job.Raw))
		if size > limits.SpecBytes {
			job.Unread = true
			job.Faults.Addf("", "this job's spec is %d bytes, more than the limit of %d (%s)",
				size, limits.SpecBytes, units.FormatBytes(limits.SpecBytes))
		}
		if err := sink.Add(&job); err != nil {
			return err
		}
		r.reuse(&job.Spec)
	}
	return r.syntaxError()
}

// reuse keeps the memory of a spec that the sink has finished with, for the next one.
func (r *reader) reuse(spec *batch.Spec) {
	r.reusable.argv = spec.Command.Argv[:0]
	r.reusable.env = spec.Env[:0]
	if len(spec.Attributes) <= 8 { // Clearing a large map would cost its size for every later job.
		clear(spec.Attributes)
		r.reusable.labels = spec.Attributes
	}
}
