package plan_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/decode"
	"example.com/sheaf/batch/rules/idset"
	"example.com/sheaf/batch/rules/plan"
	"example.com/sheaf/batch/rules/validate"
)

var bodySeeds = []string{
	``, `[]`, `null`, `{"jobs":[`, "\xff\xfe{\x00}\x00", "\uFEFF{\"command\":\"a\"}\r\n{\"command\":[\"b\",\"\\u00e9\"]}\r\n",
	`{"name":"b","n_jobs":1,"attributes":{"a":"b"},"callback":"http://localhost/","jobs":[{"command":"x","job_id":1}]}`,
	`{"jobs":[{"command":"x","name":"a","array":{"count":2}},{"command":"x","after_each":["a"],"after":["held"],"array":{"items":[{"name":"p"}, {"S":"q"}]}}]}`,
	jobs(`"name":"a","after":["b"]`, `"name":"b","after":["a"]`, `"after":["c"]`),
	jobs(`"job_id":7,"parent_ids":[1,"2-5"],"always_run":true,"priority":-1`, `"job_id":8,"parent_ids":[7],"port":80,"pvc_size":"1Gi"`),
	jobs(`"resources":{"cpu":0.25,"memory":"2 gib","storage":0,"gpu":0,"pool":"highmem","preemptible":false},"timeout":"2h","image":"i"`),
	jobs(`"retry":{"attempts":2,"on_exit_codes":[1],"memory_factor":2,"max_memory":"8Gi"},"env":[{"name":"A","value":"b"}]`),
	jobs(`"env":{"B":"bkt"},"attributes":{"S":"t"},"array":{"items":[{"S":"a"}]},"input_files":[{"from":"gs://${B}/${S}","to":"${SHEAF_ARRAY_INDEX}"}]`),
	jobs(`"secrets":["granted",{"name":"granted","mount_path":"/a"}],"service_account":"granted","output_files":[{"from":"a","to":"batch://a"}]`),
	jobs(`"secrets":["Bad"],"attributes":{"a/~":1,"":""},"env":{"=":""},"memroy":1`),
}

func smallLimits(l *batch.Limits) { l.SpecBytes, l.JobsPerRequest, l.EdgesPerRequest = 1000, 30, 100 }

func FuzzBody(f *testing.F) {
	for _, seed := range bodySeeds {
		f.Add([]byte(seed), false)
		f.Add([]byte(seed), true)
	}
	f.Fuzz(func(t *testing.T, body []byte, create bool) {
		r := request{start: 7, held: map[string]idset.Set{"held": {ids(2, 3)}}, limits: smallLimits}
		var faults validate.Faults
		buffer := bytes.Clone(body)
		feed := func(sink decode.Sink) error { return decode.Bunch(buffer, r.rules().Limits, &faults, sink) }
		var err error
		if create {
			if _, feed, err = decode.Create(buffer, r.rules().Limits, &faults); err == nil && feed == nil {
				err = faults.Err()
			}
		}
		var p *plan.Plan
		var l *plan.Layout
		if err == nil && feed != nil {
			p, l, err = r.planFrom(&faults, feed)
		}
		if !bytes.Equal(buffer, body) {
			t.Fatalf("the body was changed to %q", buffer)
		}
		if err != nil && batch.CodeOf(err).Status() >= 500 {
			t.Fatalf("the caller is not blamed for: %v", err)
		}
		if bytes.IndexByte(body, 0) >= 0 || bytes.HasPrefix(body, []byte{0xFF}) || bytes.HasPrefix(body, []byte{0xFE}) {
			return // perhaps UTF-16, which encoding/json cannot read
		}
		e, _ := errors.AsType[*batch.Error](err)
		switch document, valid := parse(body); {
		case e != nil && len(e.Faults) > 0 && valid:
			for _, fault := range e.Faults {
				if !resolves(document, fault.Pointer) {
					t.Fatalf("%+v points at nothing", fault)
				}
			}
		case err == nil && !valid:
			t.Fatal("it was accepted but is not JSON")
		case err == nil && p != nil && l.IDs.Last <= batch.MaxJobID: // the database refuses higher ids
			checkReadsBack(t, r, document, p, l)
		}
	})
}

// parse reads a body with encoding/json. Several values in a row make a list.
func parse(body []byte) (document any, valid bool) {
	d := json.NewDecoder(bytes.NewReader(bytes.TrimRight(bytes.TrimPrefix(body, []byte("\uFEFF")), " \t\r\n\x1A")))
	d.UseNumber()
	var values []any
	for {
		var value any
		if err := d.Decode(&value); err != nil {
			if len(values) == 1 {
				return values[0], errors.Is(err, io.EOF)
			}
			return values, errors.Is(err, io.EOF)
		}
		values = append(values, value)
	}
}

// resolves reports whether the pointer leads to a value, or to a member that an object lacks.
func resolves(value any, pointer string) bool {
	tokens := strings.Split(pointer, "/")
	for i, token := range tokens[1:] {
		switch v := value.(type) {
		case map[string]any:
			var ok bool
			if value, ok = v[strings.NewReplacer("~1", "/", "~0", "~").Replace(token)]; !ok {
				return i == len(tokens)-2
			}
		case []any:
			n, err := strconv.Atoi(token)
			if err != nil || n < 0 || n >= len(v) {
				return false
			}
			value = v[n]
		default:
			return false
		}
	}
	return tokens[0] == ""
}

func checkReadsBack(t *testing.T, r request, document any, p *plan.Plan, l *plan.Layout) {
	if object, ok := document.(map[string]any); ok {
		if document = object["jobs"]; document == nil {
			document = []any{object}
		}
	}
	sent := document.([]any)
	labels := map[int64]map[string]string{}
	for row := range l.Rows(l.IDs) {
		for id := row.IDs.First; id <= row.IDs.Last; id++ {
			labels[id] = plan.UnpackAttributes(row.Name, row.Attributes)
		}
	}
	id := l.IDs.First
	for stored := range p.Specs() {
		whole, _ := parse(stored.Spec)
		array, _ := whole.(map[string]any)["array"].(map[string]any)
		if stored.Items != nil {
			items, _ := stored.Items.MarshalJSON()
			array["items"], _ = parse(items)
		}
		at := slices.IndexFunc(sent, func(job any) bool { return reflect.DeepEqual(job, whole) })
		if at < 0 {
			t.Fatalf("%s was not sent", stored.Spec)
		}
		sent = slices.Delete(sent, at, at+1)
		for i := range stored.Count {
			if got := labelsOfSpec(t, r, stored, i, array != nil); !maps.Equal(got, labels[id]) {
				t.Fatalf("job %d has the labels %q in its spec and %q in its row", id, got, labels[id])
			}
			id++
		}
	}
	if len(sent) > 0 {
		t.Fatalf("%v was lost", sent)
	}
	if inRows, inSpecs := edgesInRows(t, l, l.IDRanges), edgesInSpecs(t, p, l.IDs.First); !maps.Equal(inRows, inSpecs) {
		t.Fatalf("the rows have the edges %v, and the specs %v", inRows, inSpecs)
	}
}

// labelsOfSpec also checks that the job's own spec is one that could be sent.
func labelsOfSpec(t *testing.T, r request, stored plan.Stored, index int, isArray bool) map[string]string {
	text, element := stored.Spec, plan.Element{Index: index}
	if stored.Items != nil {
		element.Item = stored.Items[index]
	}
	if isArray {
		var err error
		if text, err = plan.Expand(text, element); err != nil {
			t.Fatalf("element %d of %s: %v", index, stored.Spec, err)
		}
	}
	spec, err := decode.Spec(text)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	var faults validate.Faults
	validate.Spec(spec, &faults)
	if r.rules().Pools.Size(spec, "p", &faults); faults.Len() > 0 {
		t.Fatalf("%s: %v", text, faults.Err())
	}
	return plan.UnpackAttributes(spec.Label(), plan.PackAttributes(spec.Attributes))
}
