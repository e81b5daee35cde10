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

// YAML takes up to yamlGrowth times its text in memory while it is parsed.
const mostEditorBytes, yamlGrowth = 4 << 20, 50

// However small a sheet is, its cells and its JSON may take sheetGrowth times the limit on them.
const sheetGrowth = 10

type example struct{ Title, File, Text string }

var examples = []example{{Title: "Pipeline", File: "pipeline.yaml"}, {Title: "Sweep", File: "sweep.yaml"}, {Title: "JSON", File: "hello.json"}}

func showSubmit(c *call) (err error) {
	view := struct {
		Examples  []example
		Queue     batch.Queue
		MostBytes int
	}{Examples: slices.Clone(examples), MostBytes: mostEditorBytes}
	for i, e := range examples {
		text, err := embedded.ReadFile("examples/" + e.File)
		view.Examples[i].Text = string(text)
		if err != nil {
			return err
		}
	}
	view.Queue, err = c.App.Queue(c.Context())
	return c.show(err, "submit", "Submit", view)
}

// readEditor returns an editor's text, and a submission whose key is the same for the same text
// from the same page: that is what makes two clicks one batch.
func (c *call) readEditor() (text []byte, sub app.Submission, err error) {
	sub = app.Submission{Caller: c.Caller, Faults: new(validate.Faults), Quota: c.Quota, Steps: &c.Steps}
	text, err = c.ReadBody(min(mostEditorBytes, c.App.Limits().RequestBytes))
	if err != nil {
		return nil, sub, err
	}
	if key := c.text("key"); key != "" {
		// The same text makes other jobs in another format, or under another file's name.
		request := fmt.Appendf(nil, "%q %q %q %s", c.text("format"), c.text("file"), c.text("sheet_bytes"), text)
		sub.Key = fmt.Sprintf("%s-%x", key, sha256.Sum256(request))
	}
	c.Explain("")
	return text, sub, sub.Quota.GrowTo(c.Context(), yamlGrowth*int64(len(text)))
}

// cutSheet parts an editor's text from the sample sheet, if any, that follows it in the body.
func (c *call) cutSheet(body []byte, hold *app.Quota) ([]byte, *jobfile.SheetFile, error) {
	if c.text("sheet") == "" {
		return body, nil, nil
	}
	end := int64(len(body)) - c.number("sheet_bytes")
	if end < 0 {
		return nil, nil, batch.Errorf(batch.CodeMalformedBody, "the sample sheet is cut off; add it again")
	}
	sheet := &jobfile.SheetFile{Name: cut(200, c.text("sheet")), Content: body[end:], MaxBytes: mostEditorBytes}
	unpacked := min(jobfile.UnpackedSize(sheet.Content), mostEditorBytes)
	return body[:end], sheet, hold.GrowTo(c.Context(), yamlGrowth*(end+unpacked)+sheetGrowth*mostEditorBytes)
}

// decodeFile returns the text of a file that is opened in the editor, so that it is read as the
// command line would read it.
func decodeFile(c *call) error {
	saved, err := c.ReadBody(mostEditorBytes)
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
	text, sheet, err := c.cutSheet(text, sub.Quota)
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
	sub.Jobs, sub.DryRun = jobs, c.flag("check")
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
	c.Explain(settings.Reason)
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
		}{reply.DryRun, draw(folded, nil, 0), document.Sheet})
	}
	if !reply.Replayed {
		c.CountJobs(reply.Body.NJobs)
	}
	return c.goTo(batchPath(reply.Body.ID), "Submitted "+plural(reply.Body.NJobs, "job")+".")
}

type placedFault struct {
	batch.Fault
	Line int
}

// showFaults lists what is wrong with an editor's text, by line. That is the answer which the editor
// asked for, so its status is 200. Any other error is returned.
func (c *call) showFaults(err error, place func(batch.Fault) (int, batch.Fault)) error {
	e, ok := errors.AsType[*batch.Error](err)
	if !ok || len(e.Faults) == 0 && e.Line == 0 && e.Code.Status() != http.StatusBadRequest {
		return err
	}
	var faults []placedFault
	for _, f := range e.Faults {
		placed := placedFault{f, e.Line}
		if place != nil {
			placed.Line, placed.Fault = place(f)
		}
		faults = append(faults, placed)
	}
	lineErrors, _ := errors.AsType[jobfile.LineErrors](err)
	for _, e := range lineErrors {
		faults = append(faults, placedFault{batch.Fault{Detail: e.Detail}, e.Line})
	}
	if len(faults) == 0 {
		faults = []placedFault{{batch.Fault{Detail: e.Detail}, e.Line}}
	}
	slices.SortStableFunc(faults, func(a, b placedFault) int { return a.Line - b.Line })
	return c.render(http.StatusOK, "faults", "", struct {
		Faults []placedFault
		Total  int
	}{faults, max(e.TotalFaults, len(faults))})
}

func showJobEditor(c *call) error {
	j, err := c.readJob()
	return c.show(err, "edit", "Edit "+jobTitle(j.Job), j)
}

// replaceJob also reruns the batch with ?rerun=true.
func replaceJob(c *call) error {
	text, sub, err := c.readEditor()
	if err != nil {
		return err
	}
	sub.Jobs = func(sink decode.Sink) error { return decode.Bunch(text, c.App.Limits(), sub.Faults, sink) }
	if _, err := c.App.Replace(c.Context(), c.batchID(), c.jobID(), c.number("version"), sub); err != nil {
		var place func(batch.Fault) (int, batch.Fault)
		if document, err := jobfile.Parse("", jobfile.JSON, text); err == nil {
			place = func(f batch.Fault) (int, batch.Fault) { return document.Line("/jobs/0" + f.Pointer), f }
		}
		return c.showFaults(err, place)
	}
	if !c.flag("rerun") {
		return c.goTo(c.jobPath(), "The job's spec is replaced.")
	}
	reply, err := c.App.Rerun(c.Context(), c.Caller, c.batchID(), sub.Key)
	if e, ok := errors.AsType[*batch.Error](err); ok {
		return c.goTo(c.jobPath(), "The job's spec is replaced, but it was not rerun: "+cut(500, e.Detail)+".")
	}
	return c.finish(err, c.jobPath(), "The job's spec is replaced, and "+plural(reply.Body.NRerun, "job")+" will run again.")
}
