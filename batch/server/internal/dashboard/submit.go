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
	"example.com/sheaf/batch/server/internal/app"
)

// YAML takes up to yamlGrowth times its text in memory while it is parsed.
const mostEditorBytes, yamlGrowth = 4 << 20, 50

// However small a sheet is, its cells and its JSON may take sheetGrowth times the limit on them.
const sheetGrowth = 10

type example struct{ Title, File, Text string }

var examples = []example{{Title: "Pipeline", File: "pipeline.yaml"}, {Title: "Sweep", File: "sweep.yaml"}, {Title: "JSON", File: "hello.json"}}

func showSubmit(v *visit) (err error) {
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
	view.Queue, err = v.service.Queue(v.ctx())
	return v.show(err, "submit", "Submit", view)
}

// readEditor returns an editor's text, and a submission whose key is the same for the same text
// from the same page: that is what makes two clicks one batch.
func (v *visit) readEditor() (text []byte, sub app.Submission, err error) {
	sub = app.Submission{Caller: v.caller, Faults: new(batch.Faults), Hold: v.Hold(), Steps: v.Steps()}
	text, err = v.ReadBody(min(mostEditorBytes, v.service.Limits().RequestBytes))
	if err != nil {
		return nil, sub, err
	}
	if key := v.text("key"); key != "" {
		// The same text makes other jobs in another format, or under another file's name.
		request := fmt.Appendf(nil, "%q %q %q %s", v.text("format"), v.text("file"), v.text("sheet_bytes"), text)
		sub.Key = fmt.Sprintf("%s-%x", key, sha256.Sum256(request))
	}
	return text, sub, errors.Join(v.Explain(""), sub.Hold.Cover(v.ctx(), yamlGrowth*int64(len(text))))
}

// cutSheet parts an editor's text from the sample sheet, if any, that follows it in the body.
func (v *visit) cutSheet(body []byte, hold *app.Hold) ([]byte, *jobfile.SheetFile, error) {
	if v.text("sheet") == "" {
		return body, nil, nil
	}
	end := int64(len(body)) - v.number("sheet_bytes")
	if end < 0 {
		return nil, nil, batch.Errorf(batch.CodeMalformedBody, "the sample sheet is cut off; add it again")
	}
	sheet := &jobfile.SheetFile{Name: cut(200, v.text("sheet")), Content: body[end:], MaxBytes: mostEditorBytes}
	unpacked := min(jobfile.UnpackedSize(sheet.Content), mostEditorBytes)
	return body[:end], sheet, hold.Cover(v.ctx(), yamlGrowth*(end+unpacked)+sheetGrowth*mostEditorBytes)
}

// decodeFile returns the text of a file that is opened in the editor, so that it is read as the
// command line would read it.
func decodeFile(v *visit) error {
	saved, err := v.ReadBody(mostEditorBytes)
	if err != nil {
		return err
	}
	text, err := decode.Text(saved)
	if err != nil {
		return err
	}
	return v.Send(http.StatusOK, "text/plain; charset=utf-8", text)
}

// submit makes a batch or, with ?check=true, says what it would be.
func submit(v *visit) error {
	text, sub, err := v.readEditor()
	if err != nil {
		return err
	}
	text, sheet, err := v.cutSheet(text, sub.Hold)
	if err != nil {
		return err
	}
	document, err := jobfile.ParseWithSheet(v.text("file"), jobfile.Format(v.text("format")), text, sheet)
	if err != nil {
		return v.showFaults(err, nil)
	}
	settings, jobs, err := decode.Create(document.Body(), v.service.Limits(), sub.Faults)
	if err != nil {
		return v.showFaults(err, document.Place)
	}
	sub.Jobs, sub.DryRun = jobs, v.flag("check")
	if jobs == nil {
		sub.Faults.Addf("/jobs", "is required: a list of at least one job")
		return v.showFaults(sub.Faults.Err(), document.Place)
	}
	if settings.Project == "" {
		settings.Project = v.text("project")
	}
	if sub.DryRun {
		sub.Key = ""
	}
	if err := v.Explain(settings.Reason); err != nil {
		return err
	}
	reply, err := v.service.Create(v.ctx(), settings, sub)
	if err != nil {
		return v.showFaults(err, document.Place)
	}
	if sub.DryRun {
		folded, err := v.service.Preview(v.ctx(), settings, sub)
		if err != nil {
			return err
		}
		return v.render(http.StatusOK, "checked", "", struct {
			*batch.DryRun
			Graph drawing
			Sheet *jobfile.Sheet
		}{reply.DryRun, draw(folded, nil, 0), document.Sheet})
	}
	if !reply.Replayed {
		v.CountJobs(reply.Body.NJobs)
	}
	return v.goTo(batchPath(reply.Body.ID), "Submitted "+plural(reply.Body.NJobs, "job")+".")
}

type placedFault struct {
	batch.Fault
	Line int
}

// showFaults lists what is wrong with an editor's text, by line. That is the answer which the editor
// asked for, so its status is 200. Any other error is returned.
func (v *visit) showFaults(err error, place func(batch.Fault) (int, batch.Fault)) error {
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
	return v.render(http.StatusOK, "faults", "", struct {
		Faults []placedFault
		Total  int
	}{faults, max(e.TotalFaults, len(faults))})
}

func showJobEditor(v *visit) error {
	j, err := v.readJob()
	return v.show(err, "edit", "Edit "+jobTitle(j.Job), j)
}

// replaceJob also reruns the batch with ?rerun=true.
func replaceJob(v *visit) error {
	text, sub, err := v.readEditor()
	if err != nil {
		return err
	}
	sub.Jobs = func(sink decode.Sink) error { return decode.Bunch(text, v.service.Limits(), sub.Faults, sink) }
	if _, err := v.service.Replace(v.ctx(), v.batchID(), v.jobID(), v.number("version"), sub); err != nil {
		var place func(batch.Fault) (int, batch.Fault)
		if document, err := jobfile.Parse("", jobfile.JSON, text); err == nil {
			place = func(f batch.Fault) (int, batch.Fault) { return document.Line("/jobs/0" + f.Pointer), f }
		}
		return v.showFaults(err, place)
	}
	if !v.flag("rerun") {
		return v.goTo(v.jobPath(), "The job's spec is replaced.")
	}
	reply, err := v.service.Rerun(v.ctx(), v.caller, v.batchID(), sub.Key)
	if e, ok := errors.AsType[*batch.Error](err); ok {
		return v.goTo(v.jobPath(), "The job's spec is replaced, but it was not rerun: "+cut(500, e.Detail)+".")
	}
	return v.finish(err, v.jobPath(), "The job's spec is replaced, and "+plural(reply.Body.NRerun, "job")+" will run again.")
}
