package plan_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/decode"
	"example.com/sheaf/batch/rules/plan"
)

func toJSON(t *testing.T, value any) string {
	t.Helper()
	text, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// sweep is an array with these members, of which only the second item has lr.
func sweep(members string) request {
	return request{body: `{"array":{"items":[{"n":"1"},{"lr":"0.1","sample-id":"s"}]},` + members + `}`}
}

func TestItemVariableIsAcceptedWhereSomethingReadsIt(t *testing.T) {
	for _, argv := range [][]string{
		{"bash", "-c", "echo ${lr}"},
		{"/bin/sh", "-euc", "echo $lr $SHEAF_ARRAY_INDEX"},
		{"bash", "-o", "pipefail", "-c", "echo ${lr}"},
		{"bash", "-euo", "pipefail", "-c", "echo ${lr}"},
		{"bash", "--rcfile", "rc", "-c", "-e", "--", "echo ${lr}"},
		{"bash", "-c", "echo ${lr} | /usr/bin/awk"},
		{"env", "A=b", "timeout", "5", "bash", "-lc", "echo ${lr}"},
		{"conda", "run", "-n", "python3", "bash", "-c", "echo ${lr}"},
		{"my-wrapper", "busybox", "sh", "-c", "echo ${lr}"},
		{"bash", "-c", `exec "$@"`, "--", "sh", "-c", "echo ${lr}"},
		{"flock", "lock", "-c", "echo ${lr}"},
		{"env", "-S", "echo ${lr}"},
		{"envsubst", "${lr}"},
		{"nice", "make", "RATE=$(lr)"},
		{"parallel", "bash", "run.sh", "${lr}", ":::", "a"},

		{"awk", "-F", ",", "-v", "lr=2", "{print $lr}", "table"},
		{"gawk", "{for (n=1; n<=NF; n++) print $n, $(n)}"},
		{"jq", "-n", "--arg", "lr", "1", "$lr"},
		{"jq", ".rate as $lr | $lr", "in.json"},
		{"perl", "-e", `my $lr = $ENV{lr}; print "${lr}"`},
		{"perl", "-ne", `($x, $lr) = split; $n++; print $lr, $n`},
		{"php", "-r", `$lr = getenv("lr"); echo $lr;`},
		{"Rscript", "-e", "print(df$lr, fit()$lr)"},
		{"node", "-e", "const lr = process.env.lr; console.log(`${lr}`)"},
		{"python3.11", "-c", `import os; os.system("echo ${lr}")`},
		{"mlr", "--csv", "filter", "$lr > 0.1", "table"},

		{"echo", "$lrate", "${other}", "$", "${", "$1", "lr"},
		{"grep", `\$lr`},
	} {
		sweep(`"command":` + toJSON(t, argv)).accepted(t)
	}
	for _, members := range []string{
		`"command":"echo ${lr} ${lr-1}"`,
		`"command":"x","env":{"lr":"${lr}","PRICE":"$5 ${other}"}`,
		`"command":"eval \"$STEP\"","env":{"STEP":"echo ${lr}"}`,
		`"command":"x","output_files":[{"from":"$other","to":"batch://${SHEAF_ARRAY_INDEX}"}]`,
	} {
		sweep(members).accepted(t)
	}
	request{body: `{"command":"x","array":{"items":[{"lr":"1","text":"${lr}"}]}}`}.accepted(t)
}

func TestItemVariableIsRefusedInAnArgumentThatNothingReads(t *testing.T) {
	const asString = `PROGRAM "${lr}"`
	for _, c := range []struct {
		argv   []string
		index  int
		advice string
	}{
		{[]string{"echo", "--lr", "${lr}"}, 2, asString},
		{[]string{"echo", "run$lr.txt"}, 1, asString},
		{[]string{"echo", "$(lr)"}, 1, asString},
		{[]string{"echo", "${lr:-1}"}, 1, asString},
		{[]string{"${lr}"}, 0, asString},
		{[]string{"echo", "$SHEAF_ARRAY_INDEX"}, 1, `"${SHEAF_ARRAY_INDEX}"`},
		{[]string{"bash", "script.sh", "${lr}"}, 2, asString},
		{[]string{"bash", "script.sh", "-c", "${lr}"}, 3, asString},
		{[]string{"bash", "-c", `echo "$lr" "$1"`, "bash", "${lr}"}, 4, asString},
		{[]string{"env", "RATE=${lr}", "bash", "-c", "echo $RATE"}, 1, asString},
		{[]string{"python3", "train.py", "--mode", "parallel", "${lr}"}, 4, asString},
		{[]string{"awk", "-v", "lr=${lr}", "{print lr}"}, 2, asString},
		{[]string{"jq", "--arg", "lr", "$lr", "$lr"}, 3, asString},
		{[]string{"Rscript", "fit.R", "out$lr"}, 2, asString},
		{[]string{"mlr", "cat", "$lr.csv"}, 2, asString},
		{[]string{"awk", "{print $lr}"}, 1, `ENVIRON["lr"]`},
		{[]string{"jq", `"${lr}"`}, 1, "env.lr"},
		{[]string{"perl", "-e", `print 1 if $lr == 1`}, 2, "$ENV{lr}"},
		{[]string{"Rscript", "-e", "fit($lr)"}, 2, `Sys.getenv("lr")`},
		{[]string{"python3", "-c", "train(lr=${lr})"}, 2, `os.environ["lr"]`},
		{[]string{"bash", "-c", "echo ${sample-id}"}, 2, "Rename"},
	} {
		sweep(`"command":`+toJSON(t, c.argv)).refused(t, fmt.Sprintf("/command/%d: %s", c.index, c.advice))
	}
	request{body: `{"command":["echo","${SHEAF_ARRAY_INDEX}"],"array":{"count":2}}`}.refused(t, "/command/1: no shell")
}

func TestItemVariableIsRefusedInOtherFieldsThatKeepItAsText(t *testing.T) {
	sweep(`"command":"x","env":{"OUT":"out/${lr}"}`).refused(t, `/env: "${lr}" in the value of "OUT"`)
	sweep(`"command":"x","image":"train:${lr}"`).refused(t, "/image: one image")
	sweep(`"command":"x","output_files":[{"from":"a","to":"batch://$lr.txt"}]`).refused(t, "/output_files/0/to: write ${lr}")
	sweep(`"command":"echo ${sample-id}"`).refused(t, "/command: Rename")
}

func TestElementIsRefusedLikeItsArrayWhetherSentAloneOrStored(t *testing.T) {
	const template, item = `{"command":["echo","${lr}"],"array":{"items":[]}}`, `{"lr":"1"}`
	_, _, want := request{body: `{"command":["echo","${lr}"],"array":{"items":[` + item + `]}}`}.plan()
	if batch.CodeOf(want) != batch.CodeInvalid {
		t.Fatalf("the array got %v", want)
	}
	element, err := plan.Expand([]byte(template), plan.Element{Item: []byte(item)})
	if err != nil {
		t.Fatal(err)
	}
	_, _, sentAlone := request{body: string(element)}.plan()
	checkStored := func(text, item string) error {
		spec, err := decode.Spec([]byte(text))
		if err != nil {
			t.Fatal(err)
		}
		return plan.CheckStored(spec, []byte(item))
	}
	for _, got := range []error{sentAlone, checkStored(template, item), checkStored(string(element), "")} {
		if got == nil || got.Error() != want.Error() {
			t.Errorf("got %v, want %v", got, want)
		}
	}
	if err := checkStored(template, `{"rate":"1"}`); err != nil {
		t.Errorf("with another variable: %v", err)
	}
}
