package hailapi

import (
	"fmt"
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/decode"
	"example.com/sheaf/batch/rules/plan"
	"example.com/sheaf/batch/rules/sizing"
	"example.com/sheaf/batch/rules/validate"
)

func newTranslator() *translator {
	return &translator{ids: numbering{start: 1}, regions: []string{"local"}, limits: batch.DefaultLimits(), sizer: sizer{pools: sizing.DefaultPools()}}
}

func newBuilder(faults *validate.Faults) *plan.Builder {
	return plan.NewBuilder(plan.Rules{Limits: batch.DefaultLimits(), Pools: sizing.DefaultPools(), Granted: func(batch.Grant) (bool, error) { return true, nil }}, faults)
}

// comparing is a sink that holds the spec which is checked against the JSON which is stored.
type comparing struct {
	*plan.Builder
	t *testing.T
}

func (c comparing) Add(job *decode.Job) error {
	if err := c.Builder.Add(job); err != nil || job.Faults.Len() > 0 {
		return err
	}
	stored, err := decode.Spec(job.Raw)
	if err != nil {
		c.t.Fatalf("%s is stored as %s: %v", job.Sent, job.Raw, err)
	}
	checked := job.Spec
	same := maps.Equal(stored.Attributes, checked.Attributes) && slices.Equal(stored.Env, checked.Env)
	checked.JobID, checked.ParentIDs = nil, nil
	checked.Attributes, checked.Env, checked.Annotations, checked.Retry = stored.Attributes, stored.Env, stored.Annotations, stored.Retry
	if !same || !reflect.DeepEqual(*stored, checked) {
		c.t.Fatalf("%s was checked as %+v, and is stored as %s", job.Sent, job.Spec, job.Raw)
	}
	return nil
}

func FuzzWhatIsStoredIsWhatWasChecked(f *testing.F) {
	for _, name := range []string{"create-fast", "service-backend", "job-groups"} {
		capture, err := os.ReadFile("testdata/" + name + ".json")
		if err != nil {
			f.Fatal(err)
		}
		f.Add(regexp.MustCompile(`(?s)"bunch": (.*?\n    \])`).FindSubmatch(capture)[1])
	}
	f.Add([]byte(`[{"job_id":1,"command":["a\n\t\"b\\c","\n\r\/\u00e9"],"image":"b","env":[ ],"pvc_size":"1G","user_code":"\u00e9","timeout":1e-3,
		"secrets":[{"namespace":"a","name":"b","mount_path":"/c"}],"service_account":{"namespace":"a","name":"b"}}]`))
	f.Add([]byte(`[{"job_id":1,]`))
	f.Fuzz(func(t *testing.T, bunch []byte) {
		var faults validate.Faults
		if err := newTranslator().readBunch(bunch, &faults, comparing{newBuilder(&faults), t}); err != nil && batch.CodeOf(err).Status() != 400 {
			t.Fatal(err)
		}
	})
}

// benchBunch is a thousand jobs in chains of ten, in either API's form.
func benchBunch(hail bool) []byte {
	var jobs []string
	for id := 1; id <= 1000; id++ {
		process := fmt.Sprintf(`"command":["/bin/bash","-c","%s --output \"/io/out/qc-%06d.tsv\""],"image":"ubuntu:24.04"`, strings.Repeat("bcftools view -r chr1 && ", 11), id)
		parents := fmt.Sprintf(`,"parent_ids":[%d]`, id-1)
		if hail {
			process, parents = `"process":{`+process+`,"type":"docker"}`, `,"in_update_`+parents[2:]
		}
		if id%10 == 1 {
			parents = ""
		}
		jobs = append(jobs, fmt.Sprintf(`{"attributes":{"name":"job-%06d","stage":"stage-1"},"env":[{"name":"SHARD","value":"%[1]d"},{"name":"REFERENCE","value":"GRCh38"}],`+
			`"job_id":%[1]d,%s,"resources":{"cpu":"1","memory":"standard"}%s}`, id, process, parents))
	}
	return []byte("[" + strings.Join(jobs, ",") + "]")
}

func BenchmarkBunchToPlan(b *testing.B) {
	for _, form := range []string{"native", "hail"} {
		b.Run(form, func(b *testing.B) {
			bunch := benchBunch(form == "hail")
			b.ReportAllocs()
			for b.Loop() {
				var faults validate.Faults
				var err error
				builder := newBuilder(&faults)
				if form == "hail" {
					err = newTranslator().readBunch(bunch, &faults, builder)
				} else {
					err = decode.Bunch(bunch, batch.DefaultLimits(), &faults, builder)
				}
				if p := builder.Finish(); err != nil || faults.Len() > 0 || p.Len != 1000 {
					b.Fatal(err, faults.Err(), p.Len)
				}
			}
		})
	}
}

func TestAnArgumentMayNameAVariableAsInHail(t *testing.T) {
	const bunch = `[{"job_id":1,"command":["echo","$A","$HOME"],"image":"b","env":[{"name":"A","value":"1"}]}]`
	var faults validate.Faults
	translator := newTranslator()
	err := translator.readBunch([]byte(bunch), &faults, newBuilder(&faults))
	if err != nil || faults.Len() > 0 {
		t.Fatalf("got %v and %v", err, faults.Err())
	}
	stored, err := decode.Spec(translator.job.Raw)
	if err != nil {
		t.Fatal(err)
	}
	if err := plan.CheckStored(stored, nil); err != nil {
		t.Errorf("once stored: %v", err)
	}
}
