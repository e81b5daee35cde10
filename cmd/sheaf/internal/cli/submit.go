package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/client"
	"example.com/sheaf/batch/jobfile"
	"example.com/sheaf/batch/rules/decode"
)

// submitOptions are the flags of submit.
type submitOptions struct {
	format  jobfile.Format
	each    string
	batch   string
	key     string
	dryRun  bool
	wait    bool
	timeout time.Duration
	quiet   bool

	// These override the batch's fields in the file.
	name       string
	project    string
	attributes []string
	priority   int
	maxRunning int64
	reason     string

	job jobOptions
}

// settingFlags has the flag that overrides each of a batch's fields.
var settingFlags = map[string]string{
	"name":        "name",
	"project":     "project",
	"attributes":  "attr",
	"priority":    "priority",
	"max_running": "max-running",
	"reason":      "reason",
}

func (cs *commandSet) submitCommand() *cobra.Command {
	var o submitOptions
	cmd := cs.command(&cobra.Command{
		Use: "submit FILE|-", Short: "Submit the jobs of a file as one batch", Args: cobra.ExactArgs(1),
		Long: "Submit the jobs of a file as one batch.\n\n" +
			"The file is YAML, JSON, JSON Lines, a script that starts with #!, or one shell command a line. An input\n" +
			"whose `from` is a local path is uploaded. No job starts until all are stored.",
		Example: "  sheaf submit jobs.yaml --each samples.csv --wait\n  sheaf submit job.sh --cpu 4 --array 1-10\n" +
			"  echo 'uname -a' | sheaf submit -",
	}, func(s *session, args []string) error { return s.submit(args[0], &o) })
	flags := cmd.Flags()
	formatFlag(flags, &o.format)
	flags.StringVar(&o.each, "each", "",
		"run a script, or each job marked \"array: each\", for each row of this sample `sheet`")
	flags.StringVar(&o.batch, "batch", "", "add the jobs to the batch with this `id`")
	flags.StringVar(&o.key, "key", "", "any text; a repeat with the same key carries on where this one stopped")
	flags.BoolVar(&o.dryRun, "dry-run", false, "check and size the jobs, and store nothing")
	flags.BoolVar(&o.wait, "wait", false, "wait for the batch to end; exit 0 only if it succeeded")
	flags.DurationVar(&o.timeout, "timeout", 0, "with --wait, give up after this long; the batch runs on")
	flags.BoolVarP(&o.quiet, "quiet", "q", false, "print only the batch's id on standard output")
	flags.StringVar(&o.name, "name", "", "the batch's name")
	flags.StringVar(&o.project, "project", "", "the batch's project")
	flags.StringArrayVar(&o.attributes, "attr", nil, "an attribute of the batch, as `KEY=VALUE`; may be repeated")
	flags.IntVar(&o.priority, "priority", 0, "the batch's priority among yours, from -100 to 100")
	flags.Int64Var(&o.maxRunning, "max-running", 0, "how many of the batch's jobs may run at once")
	flags.StringVar(&o.reason, "reason", "", "why, for the batch's trail")
	o.job.register(flags)
	for _, pair := range [][]string{{"dry-run", "wait"}, {"quiet", "dry-run"}, {"quiet", "json"}} {
		cmd.MarkFlagsMutuallyExclusive(pair...)
	}
	_ = cmd.RegisterFlagCompletionFunc("format", cobra.FixedCompletions(
		[]string{string(jobfile.YAML), string(jobfile.JSON), string(jobfile.Script), string(jobfile.Commands)},
		cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

var errTimeoutAlone = errors.New(`--timeout needs --wait; a job's own limit is its field "timeout"`)

func (o *submitOptions) check(name string, flags *pflag.FlagSet) error {
	for _, flag := range []string{"each", "batch", "key", "cpu", "memory", "image", "time-limit", "array"} {
		// An empty value most often comes from a shell variable that was not set.
		if flags.Changed(flag) && flags.Lookup(flag).Value.String() == "" {
			return fmt.Errorf("--%s is empty", flag)
		}
	}
	for _, flag := range settingFlags {
		if o.batch != "" && flag != "reason" && flags.Changed(flag) {
			return fmt.Errorf("--%s is for a new batch, and cannot go with --batch", flag)
		}
	}
	switch {
	case o.timeout != 0 && !o.wait:
		return errTimeoutAlone
	case name == fromStdin && o.each == fromStdin:
		return errors.New("the jobs and the sheet cannot both come from standard input")
	}
	return nil
}

// settings returns the batch's fields from the file, with the flags on top.
func (o *submitOptions) settings(src *source, flags *pflag.FlagSet) (settings batch.Settings, _ error) {
	if err := decode.Object(src.file.Settings.JSON, &settings); err != nil {
		return settings, src.explain(faultsOf(err), func(client.Fault) string { return "" })
	}
	for _, attribute := range o.attributes {
		key, value, ok := strings.Cut(attribute, "=")
		if !ok {
			return settings, fmt.Errorf("--attr takes KEY=VALUE, not %s", batch.Quote(attribute))
		}
		if settings.Attributes == nil {
			settings.Attributes = map[string]string{}
		}
		settings.Attributes[key] = value
	}
	flags.Visit(func(flag *pflag.Flag) {
		switch flag.Name {
		case "name":
			settings.Name = o.name
			delete(settings.Attributes, "name")
		case "project":
			settings.Project = o.project
		case "priority":
			settings.Priority = o.priority
		case "max-running":
			settings.MaxRunning = &o.maxRunning
		case "reason":
			settings.Reason = o.reason
		}
	})
	return settings, nil
}

// flagFor returns the flag, if it was given, that sets what a fault is about.
func (s *session) flagFor(f client.Fault) string {
	field, _, _ := strings.Cut(strings.TrimPrefix(f.Pointer, "/"), "/")
	flag := settingFlags[field]
	if f.Job >= 0 {
		flag = cmp.Or(jobFlags[f.Pointer], jobFlags["/"+field])
	}
	if s.cmd.Flags().Changed(flag) {
		return "--" + flag
	}
	return ""
}

func (s *session) submit(name string, o *submitOptions) error {
	if err := o.check(name, s.cmd.Flags()); err != nil {
		return err
	}
	if os.Getenv("GOGC") == "" {
		// By default the heap may grow to twice what is live. The SDK's tables have few pointers, so it is cheap
		// to collect more often.
		debug.SetGCPercent(25)
	}
	src, err := s.openSource(name, o.format)
	if err != nil {
		return err
	}
	defer src.close()
	s.quiet = o.quiet
	bar := s.newProgressBar()
	uploads := s.newUploader(src.dir, uploadsFolder, bar)
	submission, err := s.prepareSubmission(src, o, uploads, bar)
	if err != nil {
		return err
	}
	if o.dryRun {
		result, err := s.client.DryRun(s.ctx, submission)
		bar.clear()
		if err != nil {
			return src.explain(err, s.flagFor)
		}
		uploads.noteEmptyFolders()
		return s.printDryRun(result, src, uploads.inputs.Uploads)
	}
	result, err := s.submitWithInputs(submission, src, uploads)
	bar.clear()
	if err != nil {
		if errors.Is(err, context.Canceled) && o.key != "" {
			s.notef("Repeat this command, with the same --key, to carry on.")
		}
		return src.explain(err, s.flagFor)
	}
	uploads.noteEmptyFolders()
	if o.wait && s.json {
		// Only the batch's final status is printed, since one value is easier for a program to read than two.
		s.notef("Waiting for batch %d.", result.BatchID)
	} else if err := s.printSubmitted(result, o, uploads.sent); err != nil {
		return err
	}
	if !o.wait {
		return nil
	}
	return s.withTimeout(o.timeout, func() error { return s.wait(result.BatchID) })
}

// submitWithInputs uploads the local inputs before the jobs are committed.
func (s *session) submitWithInputs(sub client.Submission, src *source, uploads *uploader) (client.Submitted, error) {
	if !src.hasLocalInputs {
		return s.client.Submit(s.ctx, sub)
	}
	uploaded := false
	sub.BeforeCommit = func(ctx context.Context, batchID int64) error {
		uploaded = true
		return uploads.sendAll(ctx, batchID, sub.Key)
	}
	result, err := s.client.Submit(s.ctx, sub)
	if err != nil || uploaded {
		return result, err
	}
	// An earlier run with this key has committed the jobs, and they may have read their files.
	return result, uploads.checkRepeat(s.ctx, result.BatchID, sub.Key)
}

func (s *session) prepareSubmission(
	src *source, o *submitOptions, uploads *uploader, bar *progressBar,
) (sub client.Submission, err error) {
	if err := o.job.applyTo(src, o.each != "", s.cmd.Flags()); err != nil {
		return sub, err
	}
	sub.Settings, err = o.settings(src, s.cmd.Flags())
	if err != nil {
		return sub, err
	}
	if o.batch != "" {
		sub.BatchID, err = parseID("batch", o.batch)
		if err != nil {
			return sub, err
		}
		uploads.inputs.Folder = laterUploadsFolder(o.key)
		isScript := src.file.Format == jobfile.Script
		if isScript && sub.Settings.MaxRunning != nil {
			return sub, errors.New("the % of --array limits a whole batch, and cannot go with --batch; remove it")
		}
		if !isScript && string(src.file.Settings.JSON) != "{}" {
			s.notef("Batch %d keeps its own name and settings, and not those in %s.", sub.BatchID, clean(src.name))
		}
	}
	if err := s.scanJobs(src); err != nil {
		return sub, err
	}
	if err := s.readSheet(src, o.each); err != nil {
		return sub, err
	}
	sub.Key = o.key
	sub.Jobs = src.jobs(&uploads.inputs)
	sub.Progress = func(p client.Progress) {
		if p.Total == 0 {
			bar.show(0, 0, count(p.Read, "job")+" read")
		} else {
			bar.show(p.Sent, p.Total, "jobs sent")
		}
	}
	return sub, nil
}
