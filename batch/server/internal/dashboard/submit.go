package dashboard

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/jobfile"
	"example.com/sheaf/batch/rules/decode"
	"example.com/sheaf/batch/rules/validate"
	"example.com/sheaf/batch/server/internal/app"
)

const (
	// maxEditorBytes bounds an editor's text together with its sample sheet.
	maxEditorBytes = 4 << 20
	// YAML takes up to yamlGrowth times its text in memory while it is parsed.
	yamlGrowth = 50
	// However small a sheet is, its cells and its JSON may take sheetGrowth times the limit on them.
	sheetGrowth = 10
)

type example struct{ Title, File, Text string }

var examples = []example{
	{Title: "Pipeline", File: "pipeline.yaml"},
	{Title: "Sweep", File: "sweep.yaml"},
	{Title: "JSON", File: "hello.json"},
}

func showSubmit(c *call) (err error) {
	view := struct {
		Examples []example
		Queue    batch.Queue
		MaxBytes int
	}{Examples: slices.Clone(examples), MaxBytes: maxEditorBytes}
	for i, e := range examples {
		text, err := embedded.ReadFile("examples/" + e.File)
		if err != nil {
			return err
		}
		view.Examples[i].Text = string(text)
	}
	view.Queue, err = c.App.Queue(c.Context())
	return c.show(err, "submit", "Submit", view)
}

// readEditor returns an editor's text, and a submission whose key is the same for the same text
// from the same page. That is what makes two clicks one batch.
func (c *call) readEditor() (text []byte, sub app.Submission, err error) {
	sub = app.Submission{Caller: c.Caller, Faults: new(validate.Faults), Quota: c.Quota, Timings: &c.Timings}
	text, err = c.ReadBody(min(maxEditorBytes, c.App.Limits().RequestBytes))
	if err != nil {
		return nil, sub, err
	}
	key := c.text("key")
	if key != "" {
		// The same text makes other jobs in another format, or under another file's name.
		request := fmt.Appendf(nil, "%q %q %q %s", c.text("format"), c.text("file"), c.text("sheet_bytes"), text)
		sub.Key = fmt.Sprintf("%s-%x", key, sha256.Sum256(request))
	}
	c.SetReason("")
	return text, sub, sub.Quota.GrowTo(c.Context(), yamlGrowth*int64(len(text)))
}

// splitSheet separates an editor's text from the sample sheet, if any, that follows it in the body.
func (c *call) splitSheet(body []byte, quota *app.Quota) ([]byte, *jobfile.SheetFile, error) {
	if c.text("sheet") == "" {
		return body, nil, nil
	}
	end := int64(len(body)) - c.number("sheet_bytes")
	if end < 0 {
		return nil, nil, batch.Errorf(batch.CodeMalformedBody, "the sample sheet is cut off; add it again")
	}
	sheet := &jobfile.SheetFile{Name: truncate(200, c.text("sheet")), Content: body[end:], MaxBytes: maxEditorBytes}
	unpacked := min(jobfile.UnpackedSize(sheet.Content), maxEditorBytes)
	return body[:end], sheet, quota.GrowTo(c.Context(), yamlGrowth*(end+unpacked)+sheetGrowth*maxEditorBytes)
}

// decodeFile returns the text of a file that is opened in the editor, so that it is read as the
// command line would read it.
func decodeFile(c *call) error {
	saved, err := c.ReadBody(maxEditorBytes)
	if err != nil {
		return err
	}
	text, err := decode.Text(saved)
	if err != nil {
		return err
	}
	return c.Send(http.StatusOK, "text/plain; charset=utf-8", text)
}

// submit makes a batch or, with ?check=true, says what it would be.
func submit(c *call) error {
	text, sub, err := c.readEditor()
	if err != nil {
		return err
	}
	text, sheet, err := c.splitSheet(text, sub.Quota)
	if err != nil {
		return err
	}
	document, err := jobfile.ParseWithSheet(c.text("file"), jobfile.Format(c.text("format")), text, sheet)
	if err != nil {
		return c.showFaults(err, nil)
	}
	settings, jobs, err := decode.Create(document.Body(), c.App.Limits(), sub.Faults)
	if err != nil {
		return c.showFaults(err, document.Place)
	}
	sub.Jobs = jobs
	sub.DryRun = c.flag("check")
	if jobs == nil {
		sub.Faults.Addf("/jobs", "is required: a list of at least one job")
		return c.showFaults(sub.Faults.Err(), document.Place)
	}
	if settings.Project == "" {
		settings.Project = c.text("project")
	}
	if sub.DryRun {
		sub.Key = ""
	}
	c.SetReason(settings.Reason)
	reply, err := c.App.Create(c.Context(), settings, sub)
	if err != nil {
		return c.showFaults(err, document.Place)
	}
	if sub.DryRun {
		folded, err := c.App.Preview(c.Context(), settings, sub)
		if err != nil {
			return err
		}
		return c.render(http.StatusOK, "checked", "", struct {
			*batch.DryRun
			Graph drawing
			Sheet *jobfile.Sheet
		}{DryRun: reply.DryRun, Graph: draw(folded, nil, 0), Sheet: document.Sheet})
	}
	if !reply.Replayed {
		c.CountJobs(reply.Body.NJobs)
	}
	return c.redirect(batchPath(reply.Body.ID), "Submitted "+plural(reply.Body.NJobs, "job")+".")
}

func showJobEditor(c *call) error {
	view, err := c.readJob()
	return c.show(err, "edit", "Edit "+jobTitle(view.Job), view)
}

// replaceJob gives a job the editor's text as its spec. With ?rerun=true it also reruns the batch.
func replaceJob(c *call) error {
	text, sub, err := c.readEditor()
	if err != nil {
		return err
	}
	sub.Jobs = func(sink decode.Sink) error { return decode.Bunch(text, c.App.Limits(), sub.Faults, sink) }
	_, err = c.App.Replace(c.Context(), c.batchID(), c.jobID(), c.number("version"), sub)
	if err != nil {
		return c.showFaults(err, locateInJob(text))
	}
	if !c.flag("rerun") {
		return c.redirect(c.jobPath(), "The job's spec is replaced.")
	}
	reply, err := c.App.Rerun(c.Context(), c.Caller, c.batchID(), sub.Key)
	refused, ok := errors.AsType[*batch.Error](err)
	if ok {
		return c.redirect(c.jobPath(), "The job's spec is replaced, but it was not rerun: "+truncate(500, refused.Detail)+".")
	}
	notice := "The job's spec is replaced, and " + plural(reply.Body.NRerun, "job") + " will run again."
	return c.redirectOnSuccess(err, c.jobPath(), notice)
}
