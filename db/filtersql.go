package db

import (
	"fmt"
	"strconv"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/plan"
)

// filterColumns gives the SQL of each field that a table has. Every value goes into a filter's text
// as a number or a hex literal, so none needs escaping.
type filterColumns map[batch.Field]string

var batchColumns = filterColumns{
	batch.FieldID:              "id",
	batch.FieldStart:           "created_at",
	batch.FieldEnd:             "ended_at",
	batch.FieldDuration:        "ended_at - created_at",
	batch.FieldCost:            "cost + running_cost",
	batch.FieldUser:            "(SELECT u.name FROM users u WHERE u.id = batches.user_id)",
	batch.FieldProject:         "(SELECT p.name FROM projects p WHERE p.id = batches.project_id)",
	batch.FieldNUnended:        "n_pending + n_ready + n_running",
	batch.FieldNFailed:         "n_failed + n_error",
	batch.FieldNUnsuccessful:   "n_pending + n_ready + n_running + n_failed + n_error + n_cancelled",
	batch.FieldCancelRequested: "cancelled",
}

const ownAttempts = "a.batch_id = jobs.batch_id AND a.job_id = jobs.job_id AND a.instance = 0"

var jobColumns = filterColumns{
	batch.FieldID:        "job_id",
	batch.FieldStart:     "since",
	batch.FieldEnd:       ofLastAttempt("a.ended_at", endedStates...),
	batch.FieldDuration:  ofLastAttempt("a.ended_at - a.started_at", endedStates...),
	batch.FieldCost:      "(SELECT COALESCE(SUM(a.cost), 0) FROM attempts a WHERE " + ownAttempts + ")",
	batch.FieldPool:      "(SELECT s.pool FROM shapes s WHERE s.id = jobs.shape_id)",
	batch.FieldNAttempts: "n_attempts",
	batch.FieldExitCode: ofLastAttempt(fmt.Sprintf("CASE WHEN jobs.state = %d THEN COALESCE(NULLIF(a.exit_code, 0), 1) ELSE 0 END", lifecycle.Failed),
		batch.Success, batch.Failed),
}

var endedStates = []batch.JobState{batch.Success, batch.Failed, batch.Errored, batch.Cancelled}

func ofLastAttempt(value string, states ...batch.JobState) string {
	return fmt.Sprintf("(SELECT %s FROM attempts a WHERE %s AND a.attempt = jobs.n_attempts AND %s)", value, ownAttempts, showsAs(states...))
}

func showsAs(states ...batch.JobState) string {
	codes := []int64{-1}
	for _, code := range lifecycle.StatesShownAs(states...) {
		codes = append(codes, int64(code))
	}
	return "jobs.state IN (" + numberList(codes) + ")"
}

// where returns the filter's terms, each led by AND.
func (columns filterColumns) where(filter batch.Filter) (string, error) {
	var text strings.Builder
	for _, term := range filter {
		either := []string{"FALSE"}
		for _, c := range term.Any {
			condition, ok := columns.condition(c)
			if !ok {
				return "", batch.Errorf(batch.CodeInternal, "field %d cannot be searched here", c.Field)
			}
			either = append(either, condition)
		}
		// A lone condition stays bare, so that one on the id narrows the scan.
		holds := "(" + strings.Join(either[min(1, len(term.Any)):], " OR ") + ")"
		if term.Not {
			holds = "NOT COALESCE(" + holds + ", FALSE)"
		}
		text.WriteString(" AND " + holds)
	}
	return text.String(), nil
}

func (columns filterColumns) condition(c batch.Condition) (sql string, ok bool) {
	column, ok := columns[c.Field]
	_, ofJobs := columns[batch.FieldNAttempts]
	switch c.Field {
	case batch.FieldAttribute:
		return compareAttribute(c), true
	case batch.FieldLabel:
		return anyLabel(c), true
	case batch.FieldState:
		return showsAs(batch.JobState(c.Text)), ofJobs
	case batch.FieldUser, batch.FieldProject, batch.FieldPool:
		return compareText(column, c), ok
	case batch.FieldStart:
		if ofJobs {
			return fmt.Sprintf("(%s AND %s OR EXISTS (SELECT 1 FROM attempts a WHERE %s AND %s))",
				showsAs(batch.Running), compareNumber(column, c), ownAttempts, compareNumber("a.started_at", c)), true
		}
	}
	return compareNumber(column, c), ok
}

var sqlOfOp = map[batch.Op]string{
	batch.OpEqual: " = ", batch.OpNotEqual: " <> ", batch.OpLess: " < ", batch.OpAtMost: " <= ", batch.OpGreater: " > ", batch.OpAtLeast: " >= ",
}

func compareNumber(column string, c batch.Condition) string {
	if c.Op == batch.OpExists {
		return column + " IS NOT NULL"
	}
	// Whole numbers must not have an exponent, which would make them floats and keep them from an index.
	return column + sqlOfOp[c.Op] + strconv.FormatFloat(c.Number, 'g', 17, 64)
}

func occursIn(column, text string) string {
	if text == "" {
		return column + " IS NOT NULL"
	}
	return fmt.Sprintf("INSTR(%s, x'%x') > 0", column, text)
}

// withValue is the condition that there is a value and that it passes the test, or for a negative Op fails it.
func withValue(exists, test string, op batch.Op) string {
	switch op {
	case batch.OpExists:
		return exists
	case batch.OpNotEqual, batch.OpLacks:
		test = "NOT (" + test + ")"
	}
	return "(" + exists + " AND " + test + ")"
}

func compareText(column string, c batch.Condition) string {
	// In hex, since SQLite keeps some names as text, which never equals a blob.
	test := fmt.Sprintf("HEX(%s) = '%X'", column, c.Text)
	if c.Op == batch.OpContains || c.Op == batch.OpLacks {
		test = occursIn(column, c.Text)
	}
	return withValue(column+" IS NOT NULL", test, c.Op)
}

// The marks round a packed attribute's key: what ends the pair before, and what ends the key.
var pairMark, keyMark = func() (string, string) {
	packed := string(plan.PackAttributes(map[string]string{"": ""}))
	return packed[:1], packed[1:2]
}()

func compareAttribute(c batch.Condition) string {
	if c.Key == "name" {
		return compareText("name", c)
	}
	head := pairMark + c.Key + keyMark
	test := occursIn("attributes", head+c.Text+pairMark)
	if c.Op == batch.OpContains || c.Op == batch.OpLacks {
		rest := fmt.Sprintf("SUBSTR(attributes, INSTR(attributes, x'%x') + %d)", head, len(head))
		test = "TRUE"
		if c.Text != "" {
			test = fmt.Sprintf("INSTR(%[1]s, x'%[2]x') BETWEEN 1 AND INSTR(%[1]s, x'%[3]x')", rest, c.Text, pairMark)
		}
	}
	return withValue(occursIn("attributes", head), test, c.Op)
}

func anyLabel(c batch.Condition) string {
	either := []string{compareText("name", c)}
	if c.Op == batch.OpContains {
		either = append(either, occursIn("attributes", c.Text))
	} else {
		either = append(either, occursIn("attributes", pairMark+c.Text+keyMark), occursIn("attributes", keyMark+c.Text+pairMark))
	}
	if c.Text == "name" || c.Op == batch.OpContains && strings.Contains("name", c.Text) {
		either = append(either, "name IS NOT NULL")
	}
	return "(" + strings.Join(either, " OR ") + ")"
}
