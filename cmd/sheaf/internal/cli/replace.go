package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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
	"example.com/sheaf/batch/rules/idset"
)

// requestsAtOnce is for requests that each read or change one job.
const requestsAtOnce = 4

// replacer is one run of replace.
type replacer struct {
	*session
	name    string
	format  jobfile.Format
	wait    bool
	timeout time.Duration

	batchID int64
	// fields has the value of each of fieldFlags that was given.
	fields map[string]string
	// src, job and template are unset without a file. A script has only src.
	src      *source
	job      jobfile.Value
	template *template

	// mu guards what follows. It is held during an upload, so that no job is given a file before it is there.
	mu                          sync.Mutex
	uploads                     *uploader
	replaced, skipped, rollouts []batch.IDRange
	nEnded                      int
}

func (a *app) replaceCommand() *cobra.Command {
	r := &replacer{fields: map[string]string{}}
	cmd := a.command(&cobra.Command{
		Use: "replace BATCH {JOB | --name NAME} [FILE|-]", Short: "Give jobs a new spec, or roll one out to a service", Args: cobra.RangeArgs(1, 3),
		Long: "Give a new spec to one job, or to every unstarted or failed job of a name.\n\n" +
			"The file has the job, alone or among others. An array's elements keep their own variables. A job that\n" +
			"has ended stays so until `sheaf rerun`. For a running service this starts a rollout.",
		Example: "  sheaf replace 7 --name align jobs.yaml && sheaf rerun 7\n  sheaf replace 7 12 --memory 16Gi",
	}, func(s *session, args []string) error {
		r.session = s
		return r.run(args)
	})
	cmd.ValidArgsFunction = a.complete([]string{"BATCH", "LOCAL", "LOCAL"})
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
	ids, name, args, err := r.targets(args)
	switch {
	case err != nil:
		return err
	case len(args) == 0 && len(r.fields) == 0:
		return errors.New("give a file with the new spec, or one of --command, --image, --cpu and --memory")
	case len(args) > 0:
		r.src, err = r.openSource(args[0], r.format)
		if err != nil {
			return err
		}
		defer r.src.close()
		if err := r.readTemplate(name); err != nil {
			return err
		}
	}
	err = r.replaceAll(ids)
	if r.uploads != nil && len(r.replaced) > 0 {
		r.uploads.noteEmptyFolders()
		err = cmp.Or(err, r.uploads.saveRecord(r.ctx, r.batchID))
	}
	if err != nil {
		if len(r.replaced) > 0 {
			r.notef("Replaced before this error: %s.", describeJobSet(r.replaced))
		}
		return r.explain(err)
	}
	if err := r.report(); err != nil || !r.wait {
		return err
	}
	return r.within(r.timeout, func() (err error) {
		for _, service := range r.rollouts {
			err = cmp.Or(err, r.watchRollout(r.batchID, service.First))
		}
		return err
	})
}

// targets returns the jobs that may be replaced, their name, and the arguments that follow.
func (r *replacer) targets(args []string) (ids []int64, name string, rest []string, _ error) {
	if r.name == "" && len(args) == 1 || r.name != "" && len(args) > 2 {
		return nil, "", nil, errors.New("give either a job's id or --name")
	}
	if r.name == "" {
		t, err := r.parseTarget(args[:2])
		if _, refused := errors.AsType[*client.Error](err); err != nil && !refused {
			return nil, "", nil, fmt.Errorf("%w (JOB is one job, and --name every job of a name)", err)
		} else if err != nil {
			return nil, "", nil, err
		}
		job, err := r.client.Job(r.ctx, t.batch, t.job)
		return []int64{t.job}, job.Name, args[2:], err
	}
	found := false
	for job, err := range r.client.Jobs(r.ctx, r.batchID, jobsNamed(r.name)) {
		if err != nil {
			return nil, "", nil, err
		}
		found = true
		if job.State != batch.Success {
			ids = append(ids, job.JobID)
		}
	}
	if !found {
		return nil, "", nil, fmt.Errorf("batch %d has no job named %s", r.batchID, batch.Quote(r.name))
	}
	return ids, r.name, args[1:], nil
}

// readTemplate takes the file's job of that name, or else its only job.
func (r *replacer) readTemplate(name string) (err error) {
	if r.src.file.Format == jobfile.Script {
		r.job = r.src.file.Settings // which leads to the lines of the directives, as the job would
		return r.src.file.SetFields(jobfile.Fields{CPU: batch.Quantity(r.fields["cpu"]), Memory: batch.Quantity(r.fields["memory"])})
	}
	total, named, label := 0, 0, ""
	for job, err := range r.src.file.Jobs() {
		if err != nil {
			return inFile(r.src.name, err)
		}
		total, label = total+1, job.Label()
		if label == name && name != "" {
			r.job, named = job, named+1
		} else if total == 1 {
			r.job = job
		}
	}
	switch file := clean(r.src.name); {
	case named > 1:
		return fmt.Errorf("%s has %d jobs named %s; give a file with the one to use", file, named, batch.Quote(name))
	case named == 0 && name == "" && total > 1:
		return fmt.Errorf("%s has %d jobs, and the job to replace has no name to choose by; give a file with one", file, total)
	case named == 0 && (total > 1 || r.name != "" && label != ""):
		return fmt.Errorf("%s has no job named %s", file, batch.Quote(name))
	}
	r.uploads = r.newUploader(r.src.dir, laterUploadsFolder(""), &progressBar{})
	r.template, err = newTemplate(r.job, newStoredJobs(r.client, r.batchID), r.name == "")
	if err != nil {
		return r.explain(err)
	}
	return nil
}

// replaceAll does the first job alone, so that a fault in the spec stops it before anything is changed.
func (r *replacer) replaceAll(ids []int64) error {
	bar := r.newProgressBar()
	defer bar.clear()
	group, ctx := errgroup.WithContext(r.ctx)
	group.SetLimit(requestsAtOnce)
	for i, alone := 0, true; i < len(ids) && ctx.Err() == nil; i++ {
		bar.show(int64(i), int64(len(ids)), "jobs replaced")
		if !alone {
			group.Go(func() error { return r.replace(ctx, ids[i]) })
		} else if err := r.replace(ctx, ids[i]); err != nil {
			return err
		} else {
			alone = len(r.replaced) == 0
		}
	}
	return cmp.Or(group.Wait(), r.ctx.Err())
}

func (r *replacer) replace(ctx context.Context, id int64) error {
	const mostConflicts = 5
	for conflicts := 0; ; conflicts++ {
		job, err := r.client.Job(ctx, r.batchID, id)
		if err != nil {
			return err
		}
		spec, err := r.specFor(ctx, job)
		if err == nil {
			job, err = r.client.PutSpec(ctx, r.batchID, id, spec, client.IfVersion(job.Version), r.reason())
		}
		switch code := batch.CodeOf(err); {
		case code == batch.CodeStaleVersion && conflicts < mostConflicts:
			continue
		case err == nil, code == batch.CodeWrongState && r.name != "":
			r.record(id, job, err == nil)
			return nil
		}
		return err
	}
}

func (r *replacer) specFor(ctx context.Context, job batch.Job) (spec []byte, err error) {
	spec = job.Spec
	if r.src != nil && r.src.file.Format == jobfile.Script {
		old, err := decode.Spec(spec)
		if err != nil {
			return nil, err
		}
		spec, err = r.src.file.ScriptOver(old)
		if err != nil {
			return nil, inFile(r.src.name, err)
		}
	}
	if r.template != nil {
		spec, err = r.template.specFor(ctx, job)
		if err != nil {
			return nil, err
		}
		spec, err = r.withUploads(ctx, spec)
		if err != nil {
			return nil, err
		}
	}
	for flag, value := range r.fields {
		spec = withField(spec, fieldFlags[flag], value)
	}
	return spec, nil
}

func (r *replacer) withUploads(ctx context.Context, spec []byte) ([]byte, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	job, err := r.uploads.inputs.Rewrite(jobfile.Value{JSON: spec})
	if err == nil {
		err = r.uploads.sendNew(ctx, r.batchID)
	}
	return job.JSON, err
}

func (r *replacer) record(id int64, job batch.Job, replaced bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	one := batch.IDRange{First: id, Last: id}
	if !replaced {
		r.skipped = append(r.skipped, one)
		return
	}
	r.replaced = append(r.replaced, one)
	if job.State.Ended() {
		r.nEnded++
	} else if job.State == batch.Running && job.Granted.Instances > 0 {
		r.rollouts = append(r.rollouts, one)
	}
}

// explain places each fault at the flag or the line that it comes from.
func (r *replacer) explain(err error) error {
	if e, ok := errors.AsType[*batch.Error](err); !ok || len(e.Faults) == 0 {
		return err
	}
	return listFaults(addFaults(&client.Error{}, -1, err), func(f client.Fault) string {
		for flag := range r.fields {
			if f.Pointer == "/"+strings.Join(fieldFlags[flag], "/") {
				return "--" + flag + ": " + f.Detail
			}
		}
		if r.src == nil {
			return f.String()
		}
		return r.src.place(r.job, f)
	})
}

// describeJobSet is such as "3 jobs (1-2,7)".
func describeJobSet(ids []batch.IDRange) string {
	return fmt.Sprintf("%s (%s)", count(len(ids), "job"), firstIDs(idset.New(ids).String()))
}

func (r *replacer) report() error {
	if len(r.replaced) == 0 {
		return fmt.Errorf("every job named %s is running or has succeeded, so none was replaced", batch.Quote(r.name))
	}
	if r.template != nil && r.template.itemsDiffer.Load() {
		r.notef("The items in %s were not used: each element keeps its variables. To change one, replace that job by its id, with env and no array.", clean(r.src.name))
	}
	if r.template != nil {
		for _, note := range r.template.guesses.Range {
			r.notef("%s", clean(note.(string)))
		}
	}
	set := func(ids []batch.IDRange) string { return idset.New(ids).String() }
	return r.print(map[string]any{
		"batch_id": r.batchID, "n_replaced": len(r.replaced), "replaced": set(r.replaced), "skipped": set(r.skipped), "rollouts": set(r.rollouts),
	}, func() {
		r.printf("Batch %d: %s replaced.", r.batchID, describeJobSet(r.replaced))
		if len(r.skipped) > 0 {
			r.printf("Left alone, since they had started: %s.", describeJobSet(r.skipped))
		}
		for _, id := range r.rollouts {
			r.printf("Job %d is a running service, so a rollout has begun: sheaf rollout status %d %[1]d", id.First, r.batchID)
		}
		if r.nEnded > 0 {
			r.printf("To run those that had ended: sheaf rerun %d", r.batchID)
		}
	})
}
