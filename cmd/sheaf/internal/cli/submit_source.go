package cli

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"

	"github.com/spf13/pflag"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/client"
	"example.com/sheaf/batch/jobfile"
)

// source is a jobs file and its sample sheet.
type source struct {
	// name is for messages.
	name string
	// dir is where the jobs' local inputs start from.
	dir     string
	content *os.File
	// mustRemove is true if content is a temporary file that could not be removed while it was open.
	mustRemove bool
	file       *jobfile.File

	sheetName string
	sheet     *jobfile.Sheet

	// hasLocalInputs and forSheet, the jobs that take the sheet, are set by scanJobs.
	hasLocalInputs bool
	forSheet       []jobfile.Value
}

const (
	fromStdin = "-"
	stdinName = "(standard input)"
)

func formatFlag(flags *pflag.FlagSet, format *jobfile.Format) {
	flags.StringVar((*string)(format), "format", "",
		"yaml, json, script or commands (default: by the file's name or text)")
}

// openSource returns a source that must be closed.
func (s *session) openSource(name string, format jobfile.Format) (*source, error) {
	src := &source{name: stdinName, dir: "."}
	fileName, err := s.openContent(src, name)
	if err != nil {
		src.close()
		return nil, err
	}
	if err := src.parse(fileName, format); err != nil {
		src.close()
		return nil, err
	}
	return src, nil
}

// openContent sets src.content to a regular file. It returns the name that may tell the format, which is ""
// for a stream, since a name such as /dev/fd/63 says nothing about the jobs.
func (s *session) openContent(src *source, name string) (fileName string, err error) {
	if name == fromStdin {
		return "", s.copyToTemporaryFile(src, s.cmd.InOrStdin())
	}
	src.name = name
	file, err := os.Open(name)
	if err != nil {
		return "", err
	}
	info, err := file.Stat()
	if err == nil && info.Mode().IsRegular() {
		src.content = file
		src.dir = filepath.Dir(name)
		return name, nil
	}
	defer file.Close()
	if err == nil && info.IsDir() {
		return "", fmt.Errorf("%s is a folder, not a jobs file", clean(name))
	}
	return "", s.copyToTemporaryFile(src, file)
}

// copyToTemporaryFile makes a stream the source's content, since jobs are read more than once.
func (s *session) copyToTemporaryFile(src *source, stream io.Reader) error {
	file, err := os.CreateTemp("", "sheaf-input-")
	if err != nil {
		return err
	}
	src.content = file
	err = os.Remove(file.Name())
	src.mustRemove = err != nil // Windows cannot remove an open file.
	return s.copyUnlessInterrupted(file, stream)
}

func (src *source) parse(fileName string, format jobfile.Format) error {
	info, err := src.content.Stat()
	if err != nil {
		return err
	}
	src.file, err = jobfile.Open(fileName, format, io.NewSectionReader(src.content, 0, info.Size()))
	return inFile(src.name, err)
}

// copyUnlessInterrupted lets Ctrl-C end a read from a terminal or a silent pipe.
func (s *session) copyUnlessInterrupted(to io.Writer, from io.Reader) error {
	done := make(chan error, 1)
	go func() {
		_, err := io.Copy(to, from)
		done <- err
	}()
	select {
	case err := <-done:
		return err
	case <-s.ctx.Done():
		return s.ctx.Err()
	}
}

func (src *source) close() {
	if src.content == nil {
		return
	}
	src.content.Close()
	if src.mustRemove {
		os.Remove(src.content.Name())
	}
}

// scanJobs reads all the jobs once, to learn what they need beside themselves.
func (s *session) scanJobs(src *source) error {
	for job, err := range src.file.Jobs() {
		if err != nil {
			return inFile(src.name, err)
		}
		if err := s.ctx.Err(); err != nil {
			return err
		}
		src.hasLocalInputs = src.hasLocalInputs || job.HasLocalInputs()
		if job.TakesSheet() {
			src.forSheet = append(src.forSheet, job)
		}
	}
	return nil
}

// readSheet reads the sheet, if there is a name. It must come after scanJobs.
func (s *session) readSheet(src *source, name string) (err error) {
	switch {
	case name == "" && len(src.forSheet) > 0:
		return fmt.Errorf("%s:%d: `array: each` needs a sample sheet; give one with --each",
			clean(src.name), src.forSheet[0].Line("/array"))
	case name == "":
		return nil
	case len(src.forSheet) == 0:
		return fmt.Errorf("no job in %s is marked `array: each`, so --each has nothing to fill", clean(src.name))
	}
	content := s.cmd.InOrStdin()
	src.sheetName = stdinName
	if name != fromStdin {
		file, err := os.Open(name)
		if err != nil {
			return err
		}
		defer file.Close()
		src.sheetName = name
		content = file
	}
	text := new(bytes.Buffer)
	if err := s.copyUnlessInterrupted(text, content); err != nil {
		return err
	}
	src.sheet, err = jobfile.ReadSheet(text, src.forSheet)
	return inFile(src.sheetName, err)
}

// jobs yields the jobs as they are to be sent. It goes on past a missing input, to report them all.
func (src *source) jobs(inputs *jobfile.Inputs) iter.Seq2[client.Job, error] {
	return func(yield func(client.Job, error) bool) {
		refusal := &client.Error{}
		index := 0
		for job, err := range src.file.Jobs() {
			if err != nil {
				yield(client.Job{}, inFile(src.name, err))
				return
			}
			if src.sheet != nil {
				job = src.sheet.Fill(job)
			}
			job, err = inputs.Rewrite(job)
			if err != nil {
				addFaults(refusal, index, err)
			} else if refusal.TotalFaults == 0 && !yield(client.Job{JSON: job.JSON}, nil) {
				return
			}
			index++
		}
		if refusal.TotalFaults > 0 {
			yield(client.Job{}, refusal)
		}
	}
}

// explain gives each fault of a refusal its file and line. flagFor returns the flag, if any, that set
// what a fault is about.
func (src *source) explain(err error, flagFor func(client.Fault) string) error {
	refusal, ok := errors.AsType[*client.Error](err)
	if !ok || len(refusal.Faults) == 0 {
		return err
	}
	jobs := src.jobsWithFaults(refusal.Faults)
	return listFaults(refusal, func(f client.Fault) string {
		if flag := flagFor(f); flag != "" {
			return flag + ": " + f.Detail
		}
		return src.describeFault(jobs[f.Job], f)
	})
}

// jobsWithFaults reads the file again, which spares a submission from keeping a line number for each job.
// The batch's settings stand in for a fault of no job, and for a job that cannot be read any more.
func (src *source) jobsWithFaults(faults []client.Fault) map[int]jobfile.Value {
	jobs := map[int]jobfile.Value{}
	last := noJob
	for _, f := range faults {
		jobs[f.Job] = src.file.Settings
		last = max(last, f.Job)
	}
	index := 0
	for job, err := range src.file.Jobs() {
		if err != nil || index > last {
			break
		}
		if _, wanted := jobs[index]; wanted {
			jobs[index] = job
		}
		index++
	}
	return jobs
}

// describeFault places a fault at its line in the file, or at the sheet's row if that is its cause.
func (src *source) describeFault(job jobfile.Value, f client.Fault) string {
	f.Job = 0 // A fault shows its Origin only if it belongs to a job.
	f.Origin = fmt.Sprintf("%s:%d", src.name, job.Line(f.Pointer))
	if src.sheet != nil && job.TakesSheet() {
		row, traced := src.sheet.Trace(src.sheetName, batch.Fault{Pointer: f.Pointer, Detail: f.Detail})
		f.Origin = cmp.Or(row, f.Origin)
		f.Pointer = traced.Pointer
		f.Detail = traced.Detail
	}
	return f.String()
}
