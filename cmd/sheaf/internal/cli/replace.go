package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/client"
	"example.com/sheaf/batch/jobfile"
	"example.com/sheaf/batch/rules/decode"
)

// requestsAtOnce is for requests that each read or change one job.
const requestsAtOnce = 4

// fieldFlags has the place in a spec of each flag of replace that sets one field.
var fieldFlags = map[string][]string{
	"command": {"command"},
	"image":   {"image"},
	"cpu":     {"resources", "cpu"},
	"memory":  {"resources", "memory"},
}

// replacer is one run of replace.
type replacer struct {
	*session
	name    string
	format  jobfile.Format
	wait    bool
	timeout time.Duration
	// fields has the value of each of fieldFlags that was given.
	fields map[string]string

	batchID int64
	// src is nil without a file, and template is nil also for a script. fileJob leads from a fault to its line.
	src      *source
	fileJob  jobfile.Value
	template *template

	// mu guards what follows. It is held during an upload, so that no job is given a file before it is there.
	mu       sync.Mutex
	uploads  *uploader
	replaced []int64
	skipped  []int64
	// rollouts has the running services among the replaced jobs, and nEnded counts those that had ended.
	rollouts []int64
	nEnded   int
}

func (cs *commandSet) replaceCommand() *cobra.Command {
	r := &replacer{fields: map[string]string{}}
	cmd := cs.command(&cobra.Command{
		Use:   "replace BATCH {JOB | --name NAME} [FILE|-]",
		Short: "Give jobs a new spec, or roll one out to a service",
		Long: "Give a new spec to one job, or to every unstarted or failed job of a name.\n\n" +
			"The file has the job, alone or among others. An array's elements keep their own variables. A job that\n" +
			"has ended stays so until `sheaf rerun`. For a running service this starts a rollout.",
		Example: "  sheaf replace 7 --name align jobs.yaml && sheaf rerun 7\n  sheaf replace 7 12 --memory 16Gi",
		Args:    cobra.RangeArgs(1, 3),
	}, func(s *session, args []string) error {
		r.session = s
		return r.run(args)
	})
	cmd.ValidArgsFunction = cs.complete([]string{"BATCH", "LOCAL", "LOCAL"})
	flags := cmd.Flags()
	flags.StringVar(&r.name, "name", "", "replace every job of this name that is not running and has not succeeded")
	formatFlag(flags, &r.format)
	flags.BoolVar(&r.wait, "wait", false, "follow a service's rollout to its end; exit 0 only if it rolled forward")
	flags.DurationVar(&r.timeout, "timeout", 0, "with --wait, give up after this long; the rollout goes on")
	for flag, path := range fieldFlags {
		flags.String(flag, "", "set the job's "+strings.Join(path, ".")+", with or without a file")
	}
	return withReason(cmd)
}

func (r *replacer) run(args []string) (err error) {
	if r.timeout != 0 && !r.wait {
		return errTimeoutAlone
	}
	r.batchID, err = parseID("batch", args[0])
	if err != nil {
		return err
	}
	r.cmd.Flags().Visit(func(flag *pflag.Flag) {
		if fieldFlags[flag.Name] != nil {
			r.fields[flag.Name] = flag.Value.String()
		}
	})
	jobs, files, err := r.selectJobs(args)
	if err != nil {
		return err
	}
	if len(files) == 0 && len(r.fields) == 0 {
		return errors.New("give a file with the new spec, or one of --command, --image, --cpu and --memory")
	}
	if len(files) > 0 {
		r.src, err = r.openSource(files[0], r.format)
		if err != nil {
			return err
		}
		defer r.src.close()
		if err := r.readFile(jobs.name); err != nil {
			return err
		}
	}
	replaceErr := r.replaceAll(jobs.ids)
	recordErr := r.recordUploads() // The jobs that were replaced before an error need the record too.
	if err := cmp.Or(replaceErr, recordErr); err != nil {
		if len(r.replaced) > 0 {
			r.notef("Replaced before this error: %s.", describeJobSet(r.replaced))
		}
		return r.explain(err)
	}
	if err := r.report(); err != nil {
		return err
	}
	if !r.wait {
		return nil
	}
	return r.withTimeout(r.timeout, r.watchRollouts)
}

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
	found := false
	for job, err := range r.client.Jobs(r.ctx, r.batchID, jobsNamed(r.name)) {
		if err != nil {
			return selection{}, err
		}
		found = true
		if job.State != batch.Success {
			jobs.ids = append(jobs.ids, job.JobID)
		}
	}
	if !found {
		return selection{}, fmt.Errorf("batch %d has no job named %s", r.batchID, batch.Quote(r.name))
	}
	return jobs, nil
}

// readFile prepares the file's script, or its job for the jobs of a name.
func (r *replacer) readFile(name string) (err error) {
	file := r.src.file
	if file.Format == jobfile.Script {
		r.fileJob = file.Settings // This leads to the lines of the directives, as the job would.
		return file.SetFields(jobfile.Fields{
			CPU: batch.Quantity(r.fields["cpu"]), Memory: batch.Quantity(r.fields["memory"]),
		})
	}
	r.fileJob, err = r.chooseFileJob(name)
	if err != nil {
		return err
	}
	r.uploads = r.newUploader(r.src.dir, laterUploadsFolder(""), &progressBar{})
	r.template, err = newTemplate(r.fileJob, &storedJobs{client: r.client, batchID: r.batchID}, r.name == "")
	return r.explain(err)
}

// chooseFileJob returns the file's job of that name, or else its only job.
func (r *replacer) chooseFileJob(name string) (jobfile.Value, error) {
	var chosen jobfile.Value
	var total, named int
	for job, err := range r.src.file.Jobs() {
		if err != nil {
			return chosen, inFile(r.src.name, err)
		}
		total++
		if name != "" && job.Label() == name {
			named++
			chosen = job
		} else if total == 1 {
			chosen = job
		}
	}
	file := clean(r.src.name)
	switch {
	case named == 1:
		return chosen, nil
	case named > 1:
		return chosen, fmt.Errorf("%s has %d jobs named %s; give a file with the one to use",
			file, named, batch.Quote(name))
	case total > 1 && name == "":
		return chosen, fmt.Errorf("%s has %d jobs, and the job to replace has no name to choose by; give a file with one",
			file, total)
	case total > 1, total == 1 && r.name != "" && chosen.Label() != "":
		return chosen, fmt.Errorf("%s has no job named %s", file, batch.Quote(name))
	}
	return chosen, nil
}

// replaceAll goes one job at a time until one is replaced, so that a fault in the spec stops it before
// anything is changed.
func (r *replacer) replaceAll(ids []int64) error {
	bar := r.newProgressBar()
	defer bar.clear()
	group, ctx := errgroup.WithContext(r.ctx)
	group.SetLimit(requestsAtOnce)
	inParallel := false
	for i, id := range ids {
		if ctx.Err() != nil {
			break
		}
		bar.show(int64(i), int64(len(ids)), "jobs replaced")
		if inParallel {
			group.Go(func() error { return r.replace(ctx, id) })
			continue
		}
		if err := r.replace(ctx, id); err != nil {
			return err
		}
		inParallel = len(r.replaced) > 0
	}
	return cmp.Or(group.Wait(), r.ctx.Err())
}

// replace starts again if the job changes between the read and the write.
func (r *replacer) replace(ctx context.Context, id int64) error {
	const maxConflicts = 5
	for conflicts := 0; ; conflicts++ {
		job, err := r.replaceOnce(ctx, id)
		code := batch.CodeOf(err)
		switch {
		case err == nil:
			r.addReplaced(job)
			return nil
		case code == batch.CodeWrongState && r.name != "":
			r.addSkipped(id)
			return nil
		case code != batch.CodeStaleVersion || conflicts == maxConflicts:
			return err
		}
	}
}

func (r *replacer) replaceOnce(ctx context.Context, id int64) (batch.Job, error) {
	job, err := r.client.Job(ctx, r.batchID, id)
	if err != nil {
		return batch.Job{}, err
	}
	spec, err := r.specBeforeFlags(ctx, job)
	if err != nil {
		return batch.Job{}, err
	}
	for flag, value := range r.fields {
		spec = withField(spec, fieldFlags[flag], value)
	}
	return r.client.PutSpec(ctx, r.batchID, id, spec, client.IfVersion(job.Version), r.reason())
}

// specBeforeFlags returns what the file makes of the job's spec, or without a file the spec as it is.
func (r *replacer) specBeforeFlags(ctx context.Context, job batch.Job) ([]byte, error) {
	if r.src == nil {
		return job.Spec, nil
	}
	if r.src.file.Format == jobfile.Script {
		old, err := decode.Spec(job.Spec)
		if err != nil {
			return nil, err
		}
		spec, err := r.src.file.ScriptOver(old)
		return spec, inFile(r.src.name, err)
	}
	spec, err := r.template.specFor(ctx, job)
	if err != nil {
		return nil, err
	}
	return r.uploadInputs(ctx, spec)
}

// uploadInputs uploads a spec's local inputs, and returns the spec with their paths in the batch.
func (r *replacer) uploadInputs(ctx context.Context, spec []byte) ([]byte, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	job, err := r.uploads.inputs.Rewrite(jobfile.Value{JSON: spec})
	if err != nil {
		return nil, err
	}
	return job.JSON, r.uploads.sendNew(ctx, r.batchID)
}

func (r *replacer) recordUploads() error {
	if r.uploads == nil || len(r.replaced) == 0 {
		return nil
	}
	r.uploads.noteEmptyFolders()
	return r.uploads.saveRecord(r.ctx, r.batchID)
}

func (r *replacer) addSkipped(id int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.skipped = append(r.skipped, id)
}

func (r *replacer) addReplaced(job batch.Job) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.replaced = append(r.replaced, job.JobID)
	if job.State.Ended() {
		r.nEnded++
	} else if job.State == batch.Running && job.Granted.IsService() {
		r.rollouts = append(r.rollouts, job.JobID)
	}
}

// watchRollouts follows every rollout to its end, and returns the first error.
func (r *replacer) watchRollouts() error {
	var first error
	for _, service := range r.rollouts {
		err := r.watchRollout(r.batchID, service)
		first = cmp.Or(first, err)
	}
	return first
}

// explain places each fault at the flag or the line that it comes from.
func (r *replacer) explain(err error) error {
	if refusal, ok := errors.AsType[*batch.Error](err); !ok || len(refusal.Faults) == 0 {
		return err
	}
	return listFaults(faultsOf(err), func(f client.Fault) string {
		for flag := range r.fields {
			if f.Pointer == "/"+strings.Join(fieldFlags[flag], "/") {
				return "--" + flag + ": " + f.Detail
			}
		}
		if r.src == nil {
			return f.String()
		}
		return r.src.describeFault(r.fileJob, f)
	})
}

// describeJobSet returns a text such as "3 jobs (1-2,7)".
func describeJobSet(ids []int64) string {
	return fmt.Sprintf("%s (%s)", count(len(ids), "job"), firstIDs(describeIDs(ids)))
}

func (r *replacer) report() error {
	if len(r.replaced) == 0 {
		return fmt.Errorf("every job named %s is running or has succeeded, so none was replaced", batch.Quote(r.name))
	}
	if r.template != nil {
		r.noteVariables()
	}
	slices.Sort(r.rollouts)
	result := map[string]any{
		"batch_id":   r.batchID,
		"n_replaced": len(r.replaced),
		"replaced":   describeIDs(r.replaced),
		"skipped":    describeIDs(r.skipped),
		"rollouts":   describeIDs(r.rollouts),
	}
	return r.print(result, func() {
		r.printf("Batch %d: %s replaced.", r.batchID, describeJobSet(r.replaced))
		if len(r.skipped) > 0 {
			r.printf("Left alone, since they had started: %s.", describeJobSet(r.skipped))
		}
		for _, service := range r.rollouts {
			r.printf("Job %d is a running service, so a rollout has begun: sheaf rollout status %d %[1]d",
				service, r.batchID)
		}
		if r.nEnded > 0 {
			r.printf("To run those that had ended: sheaf rerun %d", r.batchID)
		}
	})
}

// noteVariables says where the elements' variables may not be what the user expects.
func (r *replacer) noteVariables() {
	if r.template.itemsDiffer.Load() {
		r.notef("The items in %s were not used: each element keeps its variables. "+
			"To change one, replace that job by its id, with env and no array.", clean(r.src.name))
	}
	for _, note := range r.template.guesses.Range {
		r.notef("%s", clean(note.(string)))
	}
}
