package jobfile

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"example.com/sheaf/batch"
)

var (
	itemPointer   = regexp.MustCompile(`^/array/items/(\d+)/?(.*)`)
	elementDetail = regexp.MustCompile(`^for element (\d+): (.*)`)
)

// Trace rewords a fault of a job that the sheet has filled, so that it names rows and not elements.
// If a row is its cause, origin is such as "samples.csv:4", and the pointer names the column, if any.
// Otherwise origin is "", and the pointer is still into the job.
func (s *Sheet) Trace(fileName string, f batch.Fault) (origin string, traced batch.Fault) {
	if item := itemPointer.FindStringSubmatch(f.Pointer); item != nil {
		line := s.lineOf(item[1])
		f.Pointer = s.describeCell(item[2], line)
		return fmt.Sprintf("%s:%d", fileName, line), f
	}
	if element := elementDetail.FindStringSubmatch(f.Detail); element != nil {
		f.Detail = fmt.Sprintf("for %s:%d: %s", fileName, s.lineOf(element[1]), element[2])
	}
	return "", f
}

func (s *Sheet) lineOf(element string) int {
	index, _ := strconv.Atoi(element) // it is all digits
	return s.Lines[min(index, len(s.Lines)-1)]
}

// describeCell adds the name by which a spreadsheet finds a variable's cell.
func (s *Sheet) describeCell(variable string, line int) string {
	i := slices.Index(s.Variables, variable)
	if i < 0 || !s.inWorkbook {
		return variable
	}
	cell := "cell " + columnLabel(s.columns[i], true) + strconv.Itoa(line)
	if s.Table != "" {
		cell += " in " + s.Table
	}
	return fmt.Sprintf("%s (%s)", variable, cell)
}
