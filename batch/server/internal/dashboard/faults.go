package dashboard

import (
	"errors"
	"net/http"
	"slices"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/jobfile"
)

// faultAtLine is something that is wrong with an editor's text. Line is 0 if it is not known.
type faultAtLine struct {
	batch.Fault
	Line int
}

// locator finds the line of a fault, and restates the fault in terms of the editor's text.
type locator func(batch.Fault) (line int, restated batch.Fault)

// locateInJob returns the locator for the JSON of one job, or nil if that cannot be parsed.
func locateInJob(text []byte) locator {
	document, err := jobfile.Parse("", jobfile.JSON, text)
	if err != nil {
		return nil
	}
	return func(fault batch.Fault) (int, batch.Fault) { return document.Line("/jobs/0" + fault.Pointer), fault }
}

// showFaults lists what is wrong with an editor's text, by line. That is the answer which the editor
// asked for, so its status is 200. An error that is not about the text is returned. locate may be nil.
func (c *call) showFaults(err error, locate locator) error {
	refused, ok := errors.AsType[*batch.Error](err)
	if !ok {
		return err
	}
	aboutText := len(refused.Faults) > 0 || refused.Line != 0 || refused.Code.Status() == http.StatusBadRequest
	if !aboutText {
		return err
	}
	var faults []faultAtLine
	for _, fault := range refused.Faults {
		located := faultAtLine{Fault: fault, Line: refused.Line}
		if locate != nil {
			located.Line, located.Fault = locate(fault)
		}
		faults = append(faults, located)
	}
	lineErrors, _ := errors.AsType[jobfile.LineErrors](err)
	for _, lineError := range lineErrors {
		faults = append(faults, faultAtLine{Fault: batch.Fault{Detail: lineError.Detail}, Line: lineError.Line})
	}
	if len(faults) == 0 {
		faults = []faultAtLine{{Fault: batch.Fault{Detail: refused.Detail}, Line: refused.Line}}
	}
	slices.SortStableFunc(faults, func(a, b faultAtLine) int { return a.Line - b.Line })
	return c.render(http.StatusOK, "faults", "", struct {
		Faults []faultAtLine
		Total  int
	}{faults, max(refused.TotalFaults, len(faults))})
}
