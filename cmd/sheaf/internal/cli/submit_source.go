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
	"strings"

	"github.com/spf13/pflag"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/client"
	"example.com/sheaf/batch/jobfile"
)

// source is a jobs file and its sample sheet.
type source struct {
	// name is for messages. dir is where the jobs' local inputs start from.
	name, dir string
	content   *os.File
	temporary bool
	file      *jobfile.File

	sheetName string
	sheet     *jobfile.Sheet
	// hasLocalInputs and forSheet are set by survey.
	hasLocalInputs bool
	forSheet       []jobfile.Value
}

const (
	fromStdin = "-"
	stdinName = "(standard input)"
)

func formatFlag(flags *pflag.FlagSet, format *jobfile.Format) {
	flags.StringVar((*string)(format), "format", "", "yaml, json, script or commands (default: by the file's name or text)")
}

// openSource returns a source that must be closed.
func (s *session) openSource(name string, format jobfile.Format) (_ *source, err error) {
	src, content := &source{name: stdinName, dir: "."}, s.cmd.InOrStdin()
	defer func() {
		if err != nil {
			src.close()
		}
	}()
	if name != fromStdin {
		src.content, err = os.Open(name)
		if err != nil {
			return nil, err
		}
		src.name, content = name, src.content
	}
	info, err := src.content.Stat()
	if err == nil && info.IsDir() {
		return nil, fmt.Errorf("%s is a folder, not a jobs file", clean(name))
	}
	fileName := "" // the name of a stream, such as /dev/fd/63, says nothing about its jobs
	if err == nil && info.Mode().IsRegular() {
		src.dir, fileName = filepath.Dir(name), name
	} else if info, err = s.keep(src, content); err != nil {
		return nil, err
	}
	src.file, err = jobfile.Open(fileName, format, io.NewSectionReader(src.content, 0, info.Size()))
	return src, inFile(src.name, err)
}

// keep copies a stream to a temporary file, since jobs are read more than once.
func (s *session) keep(src *source, stream io.Reader) (os.FileInfo, error) {
	kept, err := os.CreateTemp("", "sheaf-input-")
	if err != nil {
		return nil, err
	}
	defer src.content.Close()
	src.content, src.temporary = kept, os.Remove(kept.Name()) != nil // Windows cannot remove an open file
	if err := s.copyUnlessInterrupted(kept, stream); err != nil {
		return nil, err
	}
	return kept.Stat()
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
	src.content.Close()
	if src.temporary {
		os.Remove(src.content.Name())
	}
}

// inFile puts a file's name and line before an error of package jobfile.
func inFile(name string, err error) error {
	if errs, ok := errors.AsType[jobfile.LineErrors](err); ok && len(errs) > 1 {
		lines := []string{count(len(errs), "fault") + ":"}
		for _, e := range errs {
			lines = append(lines, inFile(name, e).Error())
		}
		return errors.New(strings.Join(lines, "\n  "))
	}
	if e, ok := errors.AsType[*batch.Error](err); ok && e.Line > 0 {
		return fmt.Errorf("%s:%d: %w", clean(name), e.Line, err)
	}
	return err
}

// survey reads all the jobs once, to learn what they need beside themselves.
func (s *session) survey(src *source) error {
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

// readSheet reads the sheet, if there is a name, for a source that was surveyed.
func (s *session) readSheet(src *source, name string) (err error) {
	switch {
	case name == "" && len(src.forSheet) > 0:
		return fmt.Errorf("%s:%d: `array: each` needs a sample sheet; give one with --each", clean(src.name), src.forSheet[0].Line("/array"))
	case name == "":
		return nil
	case len(src.forSheet) == 0:
		return fmt.Errorf("no job in %s is marked `array: each`, so --each has nothing to fill", clean(src.name))
	}
	text, content := new(bytes.Buffer), s.cmd.InOrStdin()
	src.sheetName = stdinName
	if name != fromStdin {
		file, err := os.Open(name)
		if err != nil {
			return err
		}
		defer file.Close()
		src.sheetName, content = name, file
	}
	if err := s.copyUnlessInterrupted(text, content); err != nil {
		return err
	}
	src.sheet, err = jobfile.ReadSheet(text, src.forSheet)
	return inFile(src.sheetName, err)
}

// jobs yields the jobs as they are to be sent. It goes on past a missing input, to report them all.
func (src *source) jobs(inputs *jobfile.Inputs) iter.Seq2[client.Job, error] {
	return func(yield func(client.Job, error) bool) {
		refusal, index := &client.Error{}, 0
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
				refusal = addFaults(refusal, index, err)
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

// addFaults blames a job, or with -1 the batch's settings, for what err lists.
func addFaults(to *client.Error, job int, err error) *client.Error {
	faults, total := []batch.Fault{{Detail: err.Error()}}, 1
	if e, ok := errors.AsType[*batch.Error](err); ok && len(e.Faults) > 0 {
		faults, total = e.Faults, e.TotalFaults
	}
	for _, f := range faults[:min(len(faults), batch.MaxFaults-len(to.Faults))] {
		to.Faults = append(to.Faults, client.Fault{Job: job, Pointer: f.Pointer, Detail: f.Detail})
	}
	to.TotalFaults += total
	return to
}

// explain words a refusal with the file and line of each fault. flagFor returns the flag, if any,
// that set what a fault is about.
func (src *source) explain(err error, flagFor func(client.Fault) string) error {
	refusal, ok := errors.AsType[*client.Error](err)
	if !ok || len(refusal.Faults) == 0 {
		return err
	}
	// Reading the file again spares a submission from keeping a line for each job.
	jobs, last, index := map[int]jobfile.Value{-1: src.file.Settings}, -1, 0
	for _, f := range refusal.Faults {
		jobs[f.Job], last = src.file.Settings, max(last, f.Job)
	}
	for job, err := range src.file.Jobs() {
		if err != nil || index > last {
			break
		}
		if _, wanted := jobs[index]; wanted {
			jobs[index] = job
		}
		index++
	}
	return listFaults(refusal, func(f client.Fault) string {
		if flag := flagFor(f); flag != "" {
			return flag + ": " + f.Detail
		}
		return src.place(jobs[f.Job], f)
	})
}

// place words a fault, at the sheet's row if that is its cause.
func (src *source) place(job jobfile.Value, f client.Fault) string {
	f.Job, f.Origin = 0, fmt.Sprintf("%s:%d", src.name, job.Line(f.Pointer))
	if src.sheet != nil && job.TakesSheet() {
		row, traced := src.sheet.Trace(src.sheetName, batch.Fault{Pointer: f.Pointer, Detail: f.Detail})
		f.Origin, f.Pointer, f.Detail = cmp.Or(row, f.Origin), traced.Pointer, traced.Detail
	}
	return f.String()
}

func listFaults(refusal *client.Error, word func(client.Fault) string) error {
	var lines []string
	if refusal.TotalFaults > 1 {
		lines = append(lines, count(refusal.TotalFaults, "fault")+":")
	}
	for _, f := range refusal.Faults {
		lines = append(lines, clean(word(f)))
	}
	if more := refusal.TotalFaults - len(refusal.Faults); more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return errors.New(strings.Join(lines, "\n  "))
}
