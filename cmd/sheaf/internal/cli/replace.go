package cli

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/client"
	"example.com/sheaf/batch/jobfile"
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
	flags.StringVar(&r.name, "name", "",
		"replace every job of this name that has not succeeded; of running jobs, only services")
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

// maxRereads bounds how often replace starts again on one job. It is far below the bound of client.Replace,
// and there is no pause, since that is made for programs that race each other and this for a person's one edit.
const maxRereads = 5

// replace starts again if the job changes between the read and the write. It cannot leave that to
// client.Replace, which edits a decoded spec: here the spec is sent as JSON, for the server to find its faults.
func (r *replacer) replace(ctx context.Context, id int64) error {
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
		case code != batch.CodeStaleVersion || conflicts == maxRereads:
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
