package plan_test

import (
	"maps"
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/plan"
)

func TestExpand(t *testing.T) {
	for _, c := range []struct {
		name, template string
		element        plan.Element
		want           string
	}{
		{"count", `{"command":"a <${SHEAF_ARRAY_INDEX}","array":{"count":3},"job_id":10,"resources":{"cpu":1.50}}`, plan.Element{Index: 2},
			`{"command":"a <${SHEAF_ARRAY_INDEX}","env":{"SHEAF_ARRAY_INDEX":"2"},"job_id":12,"resources":{"cpu":1.50}}`},
		{"the item wins", `{"command":"x","name":"n","env":{"A":"env","B":"b"},"attributes":{"A":"label","C":"c"},"array":{"items":[]}}`,
			plan.Element{Item: []byte(`{"A": "item", "name": "other"}`)},
			`{"attributes":{"A":"item","C":"c"},"command":"x","env":{"A":"item","B":"b","SHEAF_ARRAY_INDEX":"0","name":"other"},"name":"n"}`},
		{"env as a list", `{"command":"x","env":[{"name":"A","value":"env"},{"name":"B","value":"b"}],"array":{"items":[]}}`, plan.Element{Item: []byte(`{"A":"item"}`)},
			`{"attributes":{"A":"item"},"command":"x","env":[{"name":"B","value":"b"},{"name":"A","value":"item"},{"name":"SHEAF_ARRAY_INDEX","value":"0"}]}`},
		{"paths", `{"command":"x","env":{"B":"bkt"},"array":{"items":[]},"input_files":[{"from":"gs://${B}/${S}","to":"${S}"}],"output_files":[{"from":"o","to":"batch://${SHEAF_ARRAY_INDEX}"}]}`,
			plan.Element{Index: 1, Item: []byte(`{"S":"s"}`)},
			`{"attributes":{"S":"s"},"command":"x","env":{"B":"bkt","S":"s","SHEAF_ARRAY_INDEX":"1"},"input_files":[{"from":"gs://bkt/s","to":"s"}],"output_files":[{"from":"o","to":"batch://1"}]}`},
		{"after_each", `{"command":"x","array":{"count":2},"after_each":["a"],"parent_ids":["1-2"]}`, plan.Element{Index: 1, EachParents: []int64{4}},
			`{"command":"x","env":{"SHEAF_ARRAY_INDEX":"1"},"parent_ids":["1-2",4]}`},
	} {
		t.Run(c.name, func(t *testing.T) {
			got, err := plan.Expand([]byte(c.template), c.element)
			if err != nil || string(got) != c.want {
				t.Fatalf("got  %s, %v\nwant %s", got, err, c.want)
			}
			request{body: string(got), start: 10}.accepted(t)
		})
	}
}

func TestElementsAreLabelledByTheirItems(t *testing.T) {
	_, l := request{body: jobs(`"attributes":{"A":"shared","B":"b"},"array":{"items":[{"A":"own","name":"first"},{}]}`,
		`"name":"n","array":{"items":[{"name":"ignored","C":"c"}]}`)}.accepted(t)
	want := map[int64]map[string]string{1: {"name": "first", "A": "own", "B": "b"}, 2: {"A": "shared", "B": "b"}, 3: {"name": "n", "C": "c"}}
	got := map[int64]map[string]string{}
	for row := range l.Rows(l.IDs) {
		got[row.IDs.Last] = plan.UnpackAttributes(row.Name, row.Attributes)
	}
	if !maps.EqualFunc(got, want, maps.Equal) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestElementFaults(t *testing.T) {
	input := func(from string) string { return `"input_files":[{"from":"` + from + `","to":"in"}],` }
	for members, want := range map[string][]string{
		`"array":{"items":[{},"a",{"A":1},{"A=":""},null]}`:                           {"/0/array/items/1", "/0/array/items/2/A", "/0/array/items/3/A=", "/0/array/items/4"},
		`"array":{"items":[{"SHEAF_ARRAY_INDEX":"1"}]}`:                               {"/0/array/items/0/SHEAF_ARRAY_INDEX: set by the server"},
		input("batch://${S}") + `"array":{"items":[{"S":"a"},{},{}]}`:                 {`/0/input_files/0/from: element 1: uses the variable "S"`},
		input("batch://${S}") + `"array":{"items":[{"S":"../2"}]}`:                    {`/0/input_files/0/from: cannot have ".."`},
		input("batch://${S") + `"array":{"count":2}`:                                  {`/0/input_files/0/from: no "}"`},
		input("gs://${SHEAF_ARRAY_INDEX}/a") + `"array":{"count":1000}`:               {"/0/input_files/0/from: element 0"},
		input("gs://bkt/${A}${SHEAF_ARRAY_INDEX}") + longEnv + `"array":{"count":11}`: {"/0/input_files/0/from: element 10: is longer"},
	} {
		request{body: jobs(members)}.refused(t, want...)
	}
}

// longEnv leaves room in a path for "gs://bkt/" and one digit.
var longEnv = `"env":{"A":"` + strings.Repeat("a", 4096-len("gs://bkt/0")) + `"},`

func TestExpandedPathsCountAgainstTheLimit(t *testing.T) {
	for _, array := range []string{`{"count":2}`, `{"items":[{},{}]}`} {
		body := jobs(longEnv + `"output_files":[{"from":"${A}/","to":"gs://bkt/${A}"}],"array":` + array)
		request{body: body}.accepted(t)
		if _, _, err := (request{body: body, limits: func(l *batch.Limits) { l.AttributeBytes = 10_000 }}).plan(); batch.CodeOf(err) != batch.CodeInvalid {
			t.Errorf("%s: got %v", array, err)
		}
	}
}
