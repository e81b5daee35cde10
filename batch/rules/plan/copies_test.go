package plan_test

import (
	"strings"
	"testing"

	"example.com/sheaf/batch/rules/decode"
	"example.com/sheaf/batch/rules/plan"
)

const readsSecond = `"input_files":[{"from":"batch://reads/${fastq_2}","to":"r2.fq"}],`

func TestEmptyValueIsRefusedAtItsCell(t *testing.T) {
	request{body: jobs(readsSecond + `"array":{"items":[{"fastq_2":""},{"fastq_2":"a.fq"},{"fastq_2":"."}]}`)}.refused(t,
		"/0/array/items/0/fastq_2: is empty", "/0/array/items/2/fastq_2: whole folder")
	request{body: jobs(readsSecond + `"env":{"fastq_2":""},"array":{"count":5}`)}.refused(t,
		`/0/input_files/0/from: the variable "fastq_2" is empty`)
	request{body: jobs(readsSecond + `"annotations":{"hail":""},"array":{"items":[{"fastq_2":""}]}`)}.accepted(t)
}

func TestStoredElementWithAnEmptyValueIsReadableButDoesNotRun(t *testing.T) {
	template := []byte(`{"command":"x",` + readsSecond + `"array":{"items":[]}}`)
	element := plan.Element{Item: []byte(`{"fastq_2":""}`)}
	text, err := plan.ExpandStored(template, element)
	if err != nil || !strings.Contains(string(text), `"batch://reads/"`) {
		t.Errorf("reading it: %s, %v", text, err)
	}
	_, err = plan.Expand(template, element)
	if err == nil || !strings.Contains(err.Error(), "/fastq_2: is empty") {
		t.Errorf("sending it as a plain job: %v", err)
	}
	spec, err := decode.Spec(template)
	if err != nil {
		t.Fatal(err)
	}
	err = plan.CheckStored(spec, element.Item)
	if err == nil || !strings.Contains(err.Error(), `"fastq_2" is empty`) {
		t.Errorf("running it: %v", err)
	}
	err = plan.CheckStored(spec, []byte(`{"fastq_2":"a.fq"}`))
	if err != nil {
		t.Errorf("running another element: %v", err)
	}
}

func TestSkippedOutputsLeaveAnEmptyList(t *testing.T) {
	const members = `"output_files":[{"from":"${v}","to":"batch://${v}","optional":true}],"array":{"items":[{"v":""}]}`
	request{body: jobs(members)}.accepted(t)
	text, err := plan.Expand([]byte(`{"command":"x",`+members+`}`), plan.Element{Item: []byte(`{"v":""}`)})
	if err != nil || !strings.Contains(string(text), `"output_files":[]`) {
		t.Errorf("got %s, %v", text, err)
	}
}

func TestWildcardInATarget(t *testing.T) {
	request{body: jobs(`"output_files":[{"from":"*.vcf","to":"batch://res/*.vcf"}]`)}.refused(t, "/0/output_files/0/to: wildcard")
	request{body: jobs(`"output_files":[{"from":"a[1].vcf","to":"batch://a[1].vcf"},{"from":"a","to":"batch://HLA-A*01"}]`)}.accepted(t)

	const members = `"output_files":[{"from":"*.vcf","to":"batch://${v}"}],"array":{"items":[{"v":"HLA-A*01"}]}`
	request{body: jobs(members)}.accepted(t)
	element, err := plan.Expand([]byte(`{"command":"x",`+members+`}`), plan.Element{Item: []byte(`{"v":"HLA-A*01"}`)})
	if err != nil {
		t.Fatal(err)
	}
	request{body: string(element)}.accepted(t)
}
