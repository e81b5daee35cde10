package db

import (
	"fmt"
	"strconv"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/plan"
	"example.com/sheaf/batch/rules/query"
)

// This file translates a query.Filter to SQL. Every value goes into the text as a number or as a
// hex literal, so none needs escaping.

// filterColumns gives the SQL expression for each field that a table has.
type filterColumns map[query.Field]string

var batchColumns = filterColumns{
	query.FieldID:              "id",
	query.FieldStart:           "created_at",
	query.FieldEnd:             "ended_at",
	query.FieldDuration:        "ended_at - created_at",
	query.FieldCost:            "cost + running_cost",
	query.FieldUser:            "(SELECT u.name FROM users u WHERE u.id = batches.user_id)",
	query.FieldProject:         "(SELECT p.name FROM projects p WHERE p.id = batches.project_id)",
	query.FieldNUnended:        "n_pending + n_ready + n_running",
	query.FieldNFailed:         "n_failed + n_error",
	query.FieldNUnsuccessful:   "n_pending + n_ready + n_running + n_failed + n_error + n_cancelled",
	query.FieldCancelRequested: "cancelled",
}

// jobColumns lacks the id, which a row of several jobs does not have; see idSpans.
var jobColumns = filterColumns{
	query.FieldStart:     "since",
	query.FieldEnd:       ofLastAttempt("a.ended_at", endedStates...),
	query.FieldDuration:  ofLastAttempt("a.ended_at - a.started_at", endedStates...),
	query.FieldCost:      "(SELECT COALESCE(SUM(a.cost), 0)" + fromOwnAttempts + ")",
	query.FieldState:     "state",
	query.FieldPool:      "(SELECT s.pool FROM shapes s WHERE s.id = jobs.shape_id)",
	query.FieldNAttempts: "n_attempts",
	query.FieldExitCode:  ofLastAttempt(recordExitCode, batch.Success, batch.Failed),
}

// fromOwnAttempts is the FROM and WHERE of a subquery over the job's attempts, as a. The comment is UseIndex in a
// form that only MySQL reads. With the statistics of a new table, it would otherwise scan all attempts for each job.
const fromOwnAttempts = " FROM attempts a /*! FORCE INDEX (PRIMARY) */" +
	" WHERE a.batch_id = jobs.batch_id AND a.job_id = jobs.last_id AND a.instance = 0"

// recordExitCode is the exit code as query.JobRecord defines it.
var recordExitCode = fmt.Sprintf("CASE WHEN jobs.state = %d THEN COALESCE(NULLIF(a.exit_code, 0), 1) ELSE 0 END",
	lifecycle.Failed)

var endedStates = []batch.JobState{batch.Success, batch.Failed, batch.Errored, batch.Cancelled}

// ofLastAttempt is an expression over the job's last attempt, a. It is NULL unless the job is in one of the states.
func ofLastAttempt(expression string, states ...batch.JobState) string {
	return fmt.Sprintf("(SELECT %s%s AND a.attempt = jobs.n_attempts AND %s)",
		expression, fromOwnAttempts, showsAs(states...))
}

// showsAs is the condition that users see the job in one of the states.
func showsAs(states ...batch.JobState) string {
	codes := []int64{-1} // no job has this, and it keeps the list from being empty
	for _, state := range lifecycle.StatesShownAs(states...) {
		codes = append(codes, int64(state))
	}
	return "jobs.state IN (" + numberList(codes) + ")"
}

// where returns the filter's terms, each led by AND.
func (columns filterColumns) where(filter query.Filter) (string, error) {
	var text strings.Builder
	for _, term := range filter {
		var alternatives []string
		for _, c := range term.Any {
			condition, ok := columns.condition(c)
			if !ok {
				return "", batch.Errorf(batch.CodeInternal, "field %d cannot be searched here", c.Field)
			}
			alternatives = append(alternatives, condition)
		}
		holds := anyOf(alternatives)
		if term.Not {
			// A comparison with a missing value is NULL, and so would its negation be.
			holds = "NOT COALESCE(" + holds + ", FALSE)"
		}
		text.WriteString(" AND " + holds)
	}
	return text.String(), nil
}

// anyOf adds nothing but brackets to a lone condition, so that one on a batch's id can narrow the scan.
func anyOf(conditions []string) string {
	if len(conditions) == 0 {
		return "FALSE"
	}
	return "(" + strings.Join(conditions, " OR ") + ")"
}

// condition translates one condition. ok is false if the table lacks its field.
func (columns filterColumns) condition(c query.Condition) (sql string, ok bool) {
	column, ok := columns[c.Field]
	switch c.Field {
	case query.FieldAttribute:
		return compareAttribute(c), true
	case query.FieldLabel:
		return compareLabels(c), true
	case query.FieldText:
		return anyOf([]string{contains("name", c.Text), contains("attributes", c.Text)}), true
	case query.FieldState:
		return showsAs(batch.JobState(c.Text)), ok
	case query.FieldUser, query.FieldProject, query.FieldPool:
		// These are compared in hex because SQLite keeps them as text, which never equals a blob.
		return compareText(column, fmt.Sprintf("HEX(%s) = '%X'", column, c.Text), c), ok
	case query.FieldStart:
		if _, isJobs := columns[query.FieldState]; isJobs {
			return compareJobStart(column, c), ok
		}
	}
	return compareNumber(column, c), ok
}

// compareJobStart looks at the start of the running attempt, which is in the column, and at those of
// the attempts that have ended.
func compareJobStart(column string, c query.Condition) string {
	return fmt.Sprintf("(%s AND %s OR EXISTS (SELECT 1%s AND %s))",
		showsAs(batch.Running), compareNumber(column, c), fromOwnAttempts, compareNumber("a.started_at", c))
}

var sqlOfOp = map[query.Op]string{
	query.OpEqual:    " = ",
	query.OpNotEqual: " <> ",
	query.OpLess:     " < ",
	query.OpAtMost:   " <= ",
	query.OpGreater:  " > ",
	query.OpAtLeast:  " >= ",
}

func compareNumber(column string, c query.Condition) string {
	if c.Op == query.OpExists {
		return column + " IS NOT NULL"
	}
	// Whole numbers must not have an exponent, which would make them floats and keep them from an index.
	return column + sqlOfOp[c.Op] + strconv.FormatFloat(c.Number, 'g', 17, 64)
}

func contains(column, text string) string {
	if text == "" {
		return column + " IS NOT NULL"
	}
	return fmt.Sprintf("INSTR(%s, x'%x') > 0", column, text)
}

// compareValue builds a comparison of text from three conditions: that there is a value, that it
// equals the text, and that it contains the text. The last two must not hold where there is no value.
func compareValue(op query.Op, exists, equal, containing string) string {
	switch op {
	case query.OpExists:
		return exists
	case query.OpContains:
		return containing
	case query.OpLacks:
		return "(" + exists + " AND NOT (" + containing + "))"
	case query.OpNotEqual:
		return "(" + exists + " AND NOT (" + equal + "))"
	}
	return equal
}

// compareText compares a column of text, given the condition that it equals the text.
func compareText(column, equal string, c query.Condition) string {
	exists := column + " IS NOT NULL"
	return compareValue(c.Op, exists, "("+exists+" AND "+equal+")", contains(column, c.Text))
}

func compareName(c query.Condition) string {
	return compareText("name", fmt.Sprintf("name = x'%x'", c.Text), c)
}

// Packed attributes have pairMark before and after each pair, and keyMark between its key and its value.
var pairMark, keyMark = func() (string, string) {
	packed := string(plan.PackAttributes(map[string]string{"": ""}))
	return packed[:1], packed[1:2]
}()

func compareAttribute(c query.Condition) string {
	if c.Key == "name" {
		return compareName(c)
	}
	key := pairMark + c.Key + keyMark
	exists := contains("attributes", key)
	containing := exists
	if c.Text != "" {
		// The text must begin after the key, and before the mark that ends the pair.
		afterKey := fmt.Sprintf("SUBSTR(attributes, INSTR(attributes, x'%x') + %d)", key, len(key))
		containing = fmt.Sprintf("(%s AND INSTR(%s, x'%x') BETWEEN 1 AND INSTR(%[2]s, x'%[4]x'))",
			exists, afterKey, c.Text, pairMark)
	}
	return compareValue(c.Op, exists, contains("attributes", key+c.Text+pairMark), containing)
}

// compareLabels compares the key and the value of every attribute. The name has a column of its own,
// but counts as an attribute with the key "name".
func compareLabels(c query.Condition) string {
	alternatives := []string{compareName(c)}
	matchesNameKey := c.Text == "name"
	if c.Op == query.OpContains {
		matchesNameKey = strings.Contains("name", c.Text)
		alternatives = append(alternatives, contains("attributes", c.Text))
	} else {
		alternatives = append(alternatives,
			contains("attributes", pairMark+c.Text+keyMark),
			contains("attributes", keyMark+c.Text+pairMark))
	}
	if matchesNameKey {
		alternatives = append(alternatives, "name IS NOT NULL")
	}
	return anyOf(alternatives)
}
