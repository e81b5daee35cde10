package hailapi

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/rules/filecopy"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/server/internal/attemptio"
)

// Executor gives Hail's jobs what they expect, and passes other jobs on as they are. Anyone can
// mark a job as Hail's, which reaches nothing but the files of the job's own project.
func Executor(inner executor.Executor, svc *attemptio.Store, config Config) executor.Executor {
	return &hailExecutor{inner, svc, config.withDefaults()}
}

type hailExecutor struct {
	executor.Executor
	service *attemptio.Store
	config  Config
}

func (e *hailExecutor) Run(ctx context.Context, a executor.Attempt) lifecycle.Result {
	if _, ours := a.Spec.Annotations[noteRequest]; !ours {
		return e.Executor.Run(ctx, a)
	}
	if paths, ok := e.config.cleanupPaths(a.Spec.Command.Argv); ok {
		return e.cleanUp(ctx, a, paths)
	}
	useHailsFileRules(&a)
	if err := errors.Join(e.addVariables(ctx, &a), e.mapBuckets(ctx, &a)); err != nil {
		return failure(ctx, a, err, lifecycle.Result{Outcome: batch.OutcomeError})
	}
	return e.Executor.Run(ctx, a)
}

// useHailsFileRules copies only what the job names, by its exact path, and only the files' content.
func useHailsFileRules(a *executor.Attempt) {
	exact := func(copies []batch.FileCopy) []batch.FileCopy {
		plain := make([]batch.FileCopy, len(copies)) // never nil, which would keep the files in scratch
		for i, c := range copies {
			plain[i] = batch.FileCopy{From: c.From, To: c.To}
		}
		return plain
	}
	spec := *a.Spec
	spec.InputFiles, spec.OutputFiles = exact(spec.InputFiles), exact(spec.OutputFiles)
	a.Spec, a.ContentOnly = &spec, true
}

// failure is the result of an attempt that err kept from its work: final, unless the cause will pass.
func failure(ctx context.Context, a executor.Attempt, err error, final lifecycle.Result) lifecycle.Result {
	switch {
	case ctx.Err() != nil:
		return lifecycle.Result{Outcome: batch.OutcomeCancelled}
	case batch.CodeOf(err).Retryable():
		final = lifecycle.Result{Outcome: batch.OutcomeLost}
	}
	_, final.Message = explain(err)
	fmt.Fprintln(a.Log, "sheaf:", final.Message)
	return final
}

func (e *hailExecutor) addVariables(ctx context.Context, a *executor.Attempt) (err error) {
	var groupID int64
	if _, grouped := a.Spec.Annotations[noteGrouped]; grouped {
		groupID, err = e.service.GroupOfAttempt(ctx, a.AttemptID)
	}
	// Only names from the config, which are fit for a variable.
	regions := slices.DeleteFunc(regionsOf(a.Spec), func(region string) bool { return !slices.Contains(e.config.Regions, region) })
	a.Env = append(slices.Clip(a.Env),
		batch.Var{Name: "HAIL_BATCH_ID", Value: strconv.FormatInt(a.BatchID, 10)},
		batch.Var{Name: "HAIL_JOB_ID", Value: strconv.FormatInt(a.JobID, 10)},
		batch.Var{Name: "HAIL_JOB_GROUP_ID", Value: strconv.FormatInt(groupID, 10)},
		batch.Var{Name: "HAIL_ATTEMPT_ID", Value: strconv.Itoa(a.Number)},
		batch.Var{Name: "HAIL_REGION", Value: e.config.regionFor(regions)})
	if a.Spec.Port != nil {
		a.Env = append(a.Env, batch.Var{Name: "HAIL_BATCH_WORKER_PORT", Value: strconv.Itoa(*a.Spec.Port)})
		if e.Info().Cluster == nil { // a pod's address is not known yet
			a.Env = append(a.Env, batch.Var{Name: "HAIL_BATCH_WORKER_IP", Value: "127.0.0.1"})
		}
	}
	return err
}

// mapBuckets makes batch:// mean the project's files, and points the copies of mapped buckets
// there. Their paths were checked for ".." when the job was accepted.
func (e *hailExecutor) mapBuckets(ctx context.Context, a *executor.Attempt) (err error) {
	spec := *a.Spec
	spec.InputFiles, spec.OutputFiles = slices.Clone(spec.InputFiles), slices.Clone(spec.OutputFiles)
	var usesMapped, usesBatch bool
	for p := range filecopy.Paths(&spec) {
		if path, mapped := e.config.locate(*p.Text); mapped {
			*p.Text, usesMapped = "batch://"+path, true
		} else if strings.HasPrefix(*p.Text, "batch://") {
			usesBatch = true
		}
	}
	if usesMapped && usesBatch {
		return batch.Errorf(batch.CodeInvalid, "a job cannot copy files both in batch:// and in a mapped bucket")
	} else if usesMapped {
		a.Spec = &spec
		a.Files, err = e.service.ProjectFiles(ctx, a.AttemptID)
	}
	return err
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

func (e *hailExecutor) cleanUp(ctx context.Context, a executor.Attempt, paths []string) lifecycle.Result {
	files, err := e.service.ProjectFiles(ctx, a.AttemptID)
	for i := 0; i < len(paths) && err == nil; i++ {
		// Empty parts are dropped, as the copies drop them. Delete refuses "..", which keeps it in the folder.
		path := strings.Join(strings.FieldsFunc(paths[i], func(r rune) bool { return r == '/' }), "/")
		err = files.Delete(ctx, path)
		if err == nil {
			fmt.Fprintf(a.Log, "sheaf: removed %s from the project's files\n", batch.Quote(path))
		}
	}
	if err != nil {
		return failure(ctx, a, err, lifecycle.Result{Outcome: batch.OutcomeExited, ExitCode: new(1)})
	}
	return lifecycle.Result{Outcome: batch.OutcomeExited, ExitCode: new(0)}
}
