package hailapi

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/rules/filecopy"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/server/internal/attemptio"
)

// NewAdapter returns the executor for the jobs that are from Hail. It gives them what they expect,
// and runs them on base. Anyone can mark a job as Hail's, but that reaches nothing except the files of
// the job's own project.
func NewAdapter(base executor.Executor, store *attemptio.Store, config Config) executor.Executor {
	return &adapter{Executor: base, store: store, config: config.withDefaults()}
}

type adapter struct {
	executor.Executor
	store  *attemptio.Store
	config Config
}

func (a *adapter) Run(ctx context.Context, attempt executor.Attempt, attemptIO executor.IO) lifecycle.Result {
	if paths, ok := a.config.cleanupPaths(attempt.Spec.Command.Argv); ok {
		return a.cleanUp(ctx, attempt.AttemptID, paths, attemptIO.Log)
	}
	if err := a.adapt(ctx, &attempt, &attemptIO); err != nil {
		return failure(ctx, attemptIO.Log, err, lifecycle.Result{Outcome: batch.OutcomeError})
	}
	return a.Executor.Run(ctx, attempt, attemptIO)
}

// adapt gives an attempt Hail's variables, Hail's rules for files, and the mapped buckets.
func (a *adapter) adapt(ctx context.Context, attempt *executor.Attempt, attemptIO *executor.IO) error {
	variables, err := a.variables(ctx, *attempt)
	if err != nil {
		return err
	}
	attempt.Env = slices.Concat(attempt.Env, variables)

	// Hail copies only what the job names, by its exact path, and only the files' content.
	spec := *attempt.Spec
	spec.InputFiles = exactCopies(spec.InputFiles)
	spec.OutputFiles = exactCopies(spec.OutputFiles)
	attempt.Spec = &spec
	attempt.ContentOnly = true

	usesMappedBucket, err := a.config.mapBuckets(&spec)
	if err != nil || !usesMappedBucket {
		return err
	}
	attemptIO.Files, err = a.store.ProjectFiles(ctx, attempt.AttemptID)
	return err
}

// exactCopies never returns nil, which as a job's outputs would keep all the files in its scratch folder.
func exactCopies(copies []batch.FileCopy) []batch.FileCopy {
	exact := make([]batch.FileCopy, len(copies))
	for i, fileCopy := range copies {
		exact[i] = batch.FileCopy{From: fileCopy.From, To: fileCopy.To}
	}
	return exact
}

// failure is the result of an attempt that err kept from its work. That is final, unless the cause will pass.
func failure(ctx context.Context, log io.Writer, err error, final lifecycle.Result) lifecycle.Result {
	if ctx.Err() != nil {
		return lifecycle.Result{Outcome: batch.OutcomeCancelled}
	}
	result := final
	if batch.CodeOf(err).Retryable() {
		result = lifecycle.Result{Outcome: batch.OutcomeLost}
	}
	_, result.Message = describeError(err)
	fmt.Fprintln(log, "sheaf:", result.Message)
	return result
}

// variables returns what Hail's own workers put in a job's environment.
func (a *adapter) variables(ctx context.Context, attempt executor.Attempt) ([]batch.Var, error) {
	var groupID int64
	if _, grouped := attempt.Spec.Annotations[groupedAnnotation]; grouped {
		var err error
		groupID, err = a.store.GroupOfAttempt(ctx, attempt.AttemptID)
		if err != nil {
			return nil, err
		}
	}
	// Only the names in the config are known to be fit for a variable.
	regions := slices.DeleteFunc(regionsOf(attempt.Spec), func(region string) bool {
		return !slices.Contains(a.config.Regions, region)
	})
	variables := []batch.Var{
		{Name: "HAIL_BATCH_ID", Value: strconv.FormatInt(attempt.BatchID, 10)},
		{Name: "HAIL_JOB_ID", Value: strconv.FormatInt(attempt.JobID, 10)},
		{Name: "HAIL_JOB_GROUP_ID", Value: strconv.FormatInt(groupID, 10)},
		{Name: "HAIL_ATTEMPT_ID", Value: strconv.Itoa(attempt.Number)},
		{Name: "HAIL_REGION", Value: a.config.regionFor(regions)},
	}
	if attempt.Spec.Port == nil {
		return variables, nil
	}
	variables = append(variables, batch.Var{Name: "HAIL_BATCH_WORKER_PORT", Value: strconv.Itoa(*attempt.Spec.Port)})
	// On a cluster, the address of the job's pod is not known yet.
	if a.Info().Machine() != nil {
		variables = append(variables, batch.Var{Name: "HAIL_BATCH_WORKER_IP", Value: "127.0.0.1"})
	}
	return variables, nil
}

// mapBuckets points a spec's copies in mapped buckets at batch://, and reports whether there are any.
// batch:// must then mean the project's files. The paths were checked for ".." when the job was accepted.
func (c Config) mapBuckets(spec *batch.Spec) (usesMapped bool, err error) {
	usesBatch := false
	for url := range filecopy.Paths(spec) {
		if path, mapped := c.locate(*url.Text); mapped {
			*url.Text = "batch://" + path
			usesMapped = true
		} else if strings.HasPrefix(*url.Text, "batch://") {
			usesBatch = true
		}
	}
	if usesMapped && usesBatch {
		return false, batch.Errorf(batch.CodeInvalid, "a job cannot copy files both in batch:// and in a mapped bucket")
	}
	return usesMapped, nil
}

// cleanupPaths recognises the command with which hailtop.batch removes its temporary files, if
// they are all in mapped buckets.
func (c Config) cleanupPaths(argv []string) (paths []string, ok bool) {
	command := []string{"python3", "-m", "hailtop.aiotools.delete"}
	if len(argv) <= len(command) || !slices.Equal(argv[:len(command)], command) {
		return nil, false
	}
	for _, url := range argv[len(command):] {
		path, mapped := c.locate(url)
		if !mapped {
			return nil, false
		}
		paths = append(paths, path)
	}
	return paths, true
}

// cleanUp does the work of that command in the project's files, and ends as the command would.
func (a *adapter) cleanUp(ctx context.Context, id lifecycle.AttemptID, paths []string, log io.Writer) lifecycle.Result {
	failed := lifecycle.Result{Outcome: batch.OutcomeExited, ExitCode: new(1)}
	files, err := a.store.ProjectFiles(ctx, id)
	if err != nil {
		return failure(ctx, log, err, failed)
	}
	for _, path := range paths {
		// Empty segments are dropped, as the copies drop them. Delete refuses "..", and so stays in the folder.
		segments := strings.FieldsFunc(path, func(r rune) bool { return r == '/' })
		path = strings.Join(segments, "/")
		if err := files.Delete(ctx, path); err != nil {
			return failure(ctx, log, err, failed)
		}
		fmt.Fprintf(log, "sheaf: removed %s from the project's files\n", batch.Quote(path))
	}
	return lifecycle.Result{Outcome: batch.OutcomeExited, ExitCode: new(0)}
}
