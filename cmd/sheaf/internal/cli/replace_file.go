package cli

import (
	"context"
	"fmt"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/jobfile"
	"example.com/sheaf/batch/rules/decode"
)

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
