package plan_test

import (
	"fmt"
	"strings"
	"testing"
)

func writes(from, to string) string {
	return fmt.Sprintf(`"output_files":[{"from":%q,"to":%q}],`, from, to)
}

func reads(from string) string { return fmt.Sprintf(`"input_files":[{"from":%q,"to":"in"}],`, from) }

func samples(names ...string) string {
	return `"array":{"items":[{"s":"` + strings.Join(names, `"},{"s":"`) + `"}]},`
}

func wantFaults(t *testing.T, body string, faults ...string) {
	t.Helper()
	if len(faults) == 0 {
		request{body: body}.accepted(t)
	} else {
		request{body: body}.refused(t, faults...)
	}
}

func TestWhichTargetsAreOneFile(t *testing.T) {
	for _, c := range []struct{ from, to, file string }{
		{"o.txt", "batch://res", "batch://res"},
		{"o", "batch://a//./res.txt", "batch://a/res.txt"},
		{"d/o.txt", "batch://res/", "batch://res/o.txt"},
		{"o.txt", "gs://bkt/", "gs://bkt/o.txt"},
		{"o", "gs://bkt/res", "gs://bkt/res"},
		{"o", "gs://bkt/res/", "gs://bkt/res/o"},

		{"o", "batch://res", ""},
		{"o", "batch://res/", ""},
		{"o/", "gs://bkt/res", ""},
		{".", "gs://bkt/res", ""},
		{"o.zarr/", "batch://o.zarr", ""},
		{"*.vcf", "gs://bkt/res", ""},
	} {
		output := writes(c.from, c.to)
		if c.file == "" {
			wantFaults(t, jobs(output, output, output+`"array":{"count":3}`))
			continue
		}
		wantFaults(t, jobs(output+`"name":"a"`, output),
			fmt.Sprintf("/0/output_files/0/to: writes %q, and so does job 2", c.file), `/1/output_files/0/to: job 1 ("a")`)
		wantFaults(t, jobs(output+`"array":{"count":3}`), fmt.Sprintf("/0/output_files/0/to: all 3 elements write %q", c.file))
		wantFaults(t, jobs(output+`"name":"a"`, `"name":"b","after":["a"]`, output+`"parent_ids":[2]`))
		wantFaults(t, jobs(output+`"annotations":{"hail":""}`, output))
	}
}

func TestWritersInArrays(t *testing.T) {
	bySample, byIndex := writes("o", "batch://res/${s}.txt"), writes("o", "batch://res/${SHEAF_ARRAY_INDEX}.txt")
	wantFaults(t, jobs(bySample+samples("tumor", "normal", "tumor")+`"name":"call"`),
		`/0/array/items/0: and so does element 2 of "call"`, `/0/array/items/2: and so does element 0 of "call"`)
	wantFaults(t, jobs(bySample+samples("a", "b")+`"name":"x"`, bySample+samples("a", "b")+`"after_each":["x"]`))
	wantFaults(t, jobs(bySample+samples("a", "b")+`"name":"x"`, bySample+samples("c", "a")+`"after_each":["x"]`),
		"/0/array/items/0: job 4", `/1/array/items/1: element 0 of "x"`)
	wantFaults(t, jobs(`"output_files":[{"from":"o","to":"batch://${s}.txt","optional":true}],`+samples("", "")))

	wantFaults(t, jobs(byIndex+`"array":{"count":1000000}`))
	wantFaults(t, jobs(byIndex+`"array":{"count":20}`, writes("o", "batch://res/20.txt")))
	wantFaults(t, jobs(byIndex+`"array":{"count":20}`, writes("o", "batch://res/13.txt")),
		"/0/output_files/0/to: for element 13", "/1/output_files/0/to: job 14")
	wantFaults(t, jobs(writes("${SHEAF_ARRAY_INDEX}.txt", "batch://res/")+`"array":{"count":20}`))
	wantFaults(t, jobs(writes("${SHEAF_ARRAY_INDEX}/o.txt", "batch://res/")+`"array":{"count":20}`), "/0/output_files/0/to: all 20")
	wantFaults(t, jobs(bySample+`"env":{"s":"x"},"array":{"count":1000000}`), "/0/output_files/0/to: all 1000000")
}

func TestWhichReadsMeetAWrite(t *testing.T) {
	for _, c := range []struct {
		output, input string
		meet          bool
	}{
		{writes("o", "batch://d/a.txt"), "batch://d/a.txt", true},
		{writes("o", "batch://d/a.txt"), "batch://d/", true},
		{writes("o", "batch://d/a.txt"), "batch://.", true},
		{writes("o", "batch://d/a.txt"), "batch://d/*.txt", true},
		{writes("o", "batch://d/a.txt"), "batch://**/a.txt", true},
		{writes("o", "gs://bkt/d/a.txt"), "gs://bkt", true},
		{writes("o", "batch://d"), "batch://d/e/a.txt", true},
		{writes("o", "batch://d"), "batch://d/*.txt", true},
		{writes("o", "batch://d"), "batch://*/a.txt", true},
		{writes("*.vcf", "batch://d"), "batch://d/a.vcf", true},
		{"", "batch://jobs/1/out.txt", true},
		{"", "batch://jobs", true},
		{"", "batch://jobs/*/out.txt", true},

		{writes("o", "batch://d/a.txt"), "batch://d/a", false},
		{writes("o", "batch://d/a.txt"), "batch://d/*.vcf", false},
		{writes("o", "batch://d/a.txt"), "batch://d/*/b", false},
		{writes("o", "batch://d/a.txt"), "gs://bkt/d/a.txt", false},
		{writes("o", "batch://d"), "batch://d2", false},
		{writes("*.vcf", "batch://d"), "batch://d/ref.fa", false},
		{writes("*.vcf", "batch://d"), "batch://d/*.log", false},
		{writes("o", "batch://d"), "batch://jobs/1", false},
		{`"output_files":[],`, "batch://jobs/1", false},
		{"", "batch://jobs/11", false},
		{"", "batch://*.txt", false},
	} {
		writer, reader := c.output+`"name":"w"`, reads(c.input)
		if !c.meet {
			wantFaults(t, jobs(writer, reader))
			continue
		}
		wantFaults(t, jobs(writer, reader), `/1/input_files/0/from: add "w" to "after"`)
		wantFaults(t, jobs(writer, reader+`"after":["w"]`))
		wantFaults(t, jobs(writer, `"name":"between","after":["w"]`, reader+`"after":["between"]`))
		wantFaults(t, jobs(reader+`"name":"r"`, writer+`,"after":["r"]`))
	}
}

func TestReadersOfAFolderThatManyFill(t *testing.T) {
	fill := writes("o", "batch://parts")
	array := fill + samples("a", "b") + `"name":"w"`
	for _, own := range []string{"batch://parts/${s}.txt", "batch://parts/${s}/", "batch://parts/*_${s}.txt"} {
		wantFaults(t, jobs(array, reads(own)+samples("a", "b")+`"after_each":["w"]`))
		wantFaults(t, jobs(array, reads(own)+samples("a", "b")), `/1/input_files/0/from: or to "after_each"`)
		// Each takes a file that was uploaded, and puts its result beside it.
		wantFaults(t, jobs(reads(own)+array))
		wantFaults(t, jobs(array, reads(own)+fill+samples("a", "b")), `/1/input_files/0/from: add "w"`)
	}
	for _, whole := range []string{"batch://parts", "batch://parts/*.txt"} {
		wantFaults(t, jobs(array, reads(whole)+samples("a", "b")+`"after_each":["w"]`), `/1/input_files/0/from: element 1 of "w"`)
		wantFaults(t, jobs(fill+`"name":"a"`, fill+`"name":"b"`, fill+`"name":"c"`, reads(whole)+`"after":["b"]`),
			`/3/input_files/0/from: add "a", "c" to "after"`)
		wantFaults(t, jobs(reads(whole)+array), "/0/input_files/0/from: only its own files")
	}
	// The job that names the file is its writer, and not the one that fills the folder.
	wantFaults(t, jobs(fill, writes("o", "batch://parts/a.txt"), reads("batch://parts/a.txt")+`"parent_ids":[2]`))
	wantFaults(t, jobs(reads("batch://${s}.txt")+writes("o", "batch://${s}.txt")+samples("a", "b")))

	byIndex := writes("o", "batch://parts/${SHEAF_ARRAY_INDEX}.txt") + `"name":"w","array":{"count":999999}`
	wantFaults(t, jobs(byIndex, reads("batch://parts")+`"parent_ids":["1-7"]`), `/1/input_files/0/from: element 7 of "w"`)
}

func TestParentsOutsideTheRequestOrderNothingInIt(t *testing.T) {
	output := writes("o", "batch://f.txt")
	request{start: 5, body: jobs(output+`"parent_ids":[4]`, output+`"parent_ids":["3-5"]`)}.accepted(t)
	request{start: 5, body: jobs(output+`"parent_ids":[4]`, output+`"parent_ids":[4]`)}.refused(t,
		"/0/output_files/0/to: job 6", "/1/output_files/0/to: job 5")
	request{start: 5, body: jobs("", reads("batch://jobs/1"))}.accepted(t)
}

func TestTooManyPathsToCompareAreRefusedBeforeTheyAreListed(t *testing.T) {
	var outputs []string
	for i := range 5 {
		outputs = append(outputs, fmt.Sprintf(`{"from":"o","to":"batch://res/${SHEAF_ARRAY_INDEX}%0*d.x"}`, i+1, 0))
	}
	wantFaults(t, jobs(`"array":{"count":1000000},"output_files":[`+strings.Join(outputs, ",")+"]"),
		"/0/output_files/1/to: past the limit of 4000000 file paths")
}
