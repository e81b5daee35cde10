package jobfile_test

import (
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/jobfile"
)

func jobsOf(t *testing.T, text string) (jobs []jobfile.Value) {
	t.Helper()
	f, err := jobfile.Open("", "", io.NewSectionReader(strings.NewReader(text), 0, int64(len(text))))
	if err != nil {
		t.Fatal(err)
	}
	for job, err := range f.Jobs() {
		if err != nil {
			t.Fatal(err)
		}
		jobs = append(jobs, job)
	}
	return jobs
}

// fill returns the items that a sheet gives to a job with this command.
func fill(t *testing.T, command, text string) (string, error) {
	t.Helper()
	jobs := jobsOf(t, "array: each\ncommand: "+command)
	sheet, err := jobfile.ReadSheet(strings.NewReader(text), jobs)
	if err != nil {
		return "", err
	}
	items, _, _ := strings.Cut(strings.TrimPrefix(string(sheet.Fill(jobs[0]).JSON), `{"array":{"items":[`), `]},"command"`)
	return items, nil
}

func wantItems(t *testing.T, command, text, want string) {
	t.Helper()
	if got, err := fill(t, command, text); err != nil || got != want {
		t.Errorf("%.200q with %.300q\n got %s, %v\nwant %s", text, command, got, err, want)
	}
}

func TestSheetsAsPeopleSaveThem(t *testing.T) {
	const clean = "sample_id,dose,ok\n007,1.10,no\né,\"1,5\",\n"
	for _, text := range []string{
		clean,
		"sample_id\tdose\tok\n007\t1.10\tno\né\t1,5\t\n",
		"sample_id;dose;ok\n007;1.10;no\né;1,5;\n",
		"sep=|\nsample_id|dose|ok\n007|1.10|no\né|1,5|\n",
		" sample id , dose, ok\n007 , 1.10, no\né, \"1,5\", \n",
		"\"sample_id\",\"dose\",\"ok\"\n\"=\"\"007\"\"\",\"1.10\",\"no\"\n\"é\",\"1,5\",\"\"\n",
		",sample_id,dose,ok,\n,,,,\n,007,1.10,no,\n\n,é,\"1,5\",,\n,,,,\n",
		"Run 12\n" + clean,
		"Run 12,,\nby lab 3,,\n,,\n" + clean,
		"Run 12, May\nsample_id;dose;ok\n007;1.10;no\né;1,5;\n",
		"Exported:,2024-05-01\nBy:,lab 3\n\n" + clean,
		"# doses, in mg, by sample\n" + clean + "# x,1,no\n",
		"#" + clean,
		"sample_id,dose,ok\n007,1.10,no\nsample_id,dose,ok\né,\"1,5\",\n",
	} {
		for _, command := range []string{"run $sample_id", "./script"} {
			for _, saved := range asSaved(text) {
				if strings.HasPrefix(text, "sep=") && !strings.HasPrefix(saved, "sep=|\n") {
					continue
				}
				wantItems(t, command, saved, `{"sample_id":"007","dose":"1.10","ok":"no"},{"sample_id":"é","dose":"1,5","ok":""}`)
			}
		}
	}
}

func TestTheHeaderIsTheRowThatNamesTheJobsVariables(t *testing.T) {
	const rows = "a,a.fq\nb,b.fq"
	for _, top := range []string{
		"Run 12,May\nid,reads\n", "Run 12,May\n\nid,reads\n", "Run 12,May\nby lab 3\nID,Reads\n", "Run 12,May\nLab,3\nid,reads\n",
		"Reads,May\nid,reads\n", "# reads, trimmed\nid,reads\n", "# id,reads\n", "# run 12, May\n# id, reads\n", "Run 12,May\n# id,reads\n",
	} {
		wantItems(t, "run --id=$id --reads=$reads", top+rows, `{"id":"a","reads":"a.fq"},{"id":"b","reads":"b.fq"}`)
	}
	wantItems(t, "run $id", "Run 12,May\nid,reads\na,b", `{"id":"a","reads":"b"}`)
	wantItems(t, "run $id", "id,kind\na,id", `{"id":"a","kind":"id"}`)
	wantItems(t, "run ${REF:-}", "id,reads\nref,ref.fq", `{"id":"ref","reads":"ref.fq"}`)
	wantItems(t, "run ${REF:-}", "Sample ID,reads\nref,ref.fq", `{"Sample_ID":"ref","reads":"ref.fq"}`)
	wantItems(t, "run $id $TUMOR $NORMAL", "id,a,b\nx,tumor,normal", `{"id":"x","a":"tumor","b":"normal"}`)
	wantItems(t, "run ${control:-}", "id,kind\na,case\nb,control", `{"id":"a","kind":"case"},{"id":"b","kind":"control"}`)
}

func TestSheetsOfOneColumn(t *testing.T) {
	for _, text := range []string{"S\na\nb", "S,\na,\nb,", "Samples\nS\na\nb", "All samples\n\nS\n\na\nb", "# all\nS\na\nb"} {
		wantItems(t, "run ${S}", text, `{"S":"a"},{"S":"b"}`)
	}
	wantItems(t, "./script", "S\na b\nc", `{"S":"a b"},{"S":"c"}`)
	wantItems(t, "run $S", "S\na|b\nc|d", `{"S":"a|b"},{"S":"c|d"}`)
}

func TestCellsStayAsTyped(t *testing.T) {
	wantItems(t, "run", "a,Size (mm)\n\" x \",5\"\n\"#1\",\"two\nlines\"\n", `{"a":" x ","Size_mm":"5\""},{"a":"#1","Size_mm":"two\nlines"}`)
}

func TestSpacesAroundQuotesAreDropped(t *testing.T) {
	const want = `{"a":"x, \" , y ","b":"z"}`
	wantItems(t, "run", "a,b\n \"x, \"\" , y \" , \"z\" \n", want)
	wantItems(t, "run", "a\tb\n \"x, \"\" , y \" \t \"z\" \n", want)
	wantItems(t, "run", "a\tb\tc\n\"x\" \t\t\"z\"\n", `{"a":"x","b":"","c":"z"}`)
}

func TestColumnsTakeTheJobsSpelling(t *testing.T) {
	wantItems(t, "run $SAMPLE_ID ${read1}", "Sample ID,Read 1,Lane No\na,b,c", `{"SAMPLE_ID":"a","read1":"b","Lane_No":"c"}`)
	wantItems(t, "run $SAMPLE", "Sample,\nsample,b\n1,2", `{"SAMPLE":"1","b":"2"}`)
	wantItems(t, "OUT=1; for I in a; do ls $PATH $OUT $I; done", "path,out,i\n1,2,3", `{"path":"1","out":"2","i":"3"}`)
}

func TestAColumnIsSuppliedUnlessTheJobSetsItFirst(t *testing.T) {
	for _, command := range []string{
		"run --ID=$ID", "run --ID=x; echo $ID", "ID=$ID run", `export ID="${ID:-none}"; run $ID`, "ID=$(cat list | grep $ID); run $ID",
		"echo $ID; ID=2", "[sh, -c, 'run ID=$ID']", "run $ID\n---\ncommand: ID=1; run $ID",
	} {
		wantItems(t, command, "id,b\n1,2", `{"ID":"1","b":"2"}`)
	}
	for _, command := range []string{
		"ID=1; ID=$ID.x; run $ID", "cd x && export ID=$(date) && run $ID", `"true\nID=1\nrun $ID"`, "[sh, -c, 'ID=1; run $ID']",
		"while read -r ID; do run $ID; done", "run $ID\nenv: {ID: 1}", "run $ID\nenv: [{name: ID, value: 1}]",
	} {
		wantItems(t, command, "id,b\n1,2", `{"id":"1","b":"2"}`)
	}
}

func TestFaultySheets(t *testing.T) {
	for _, c := range []struct {
		command, text string
		line          int
		cause         string
	}{
		{"run", "\n,,\n", 1, "empty"},
		{"run", "Title\na,b\n", 2, "no rows"},
		{"run", "PK\x03\x04\x00", 1, "workbook is damaged"},
		{"run", "a,b\n1,2\n#12,", 3, "value or a comment"},
		{"run", "a,b\n1,\"2\"x\n3,4", 2, "quote"},
		{"run", "a,b\n1,\"2\"\"", 2, "quote"},
		{"run", "a,b\nstring,text\nx,y", 2, "types or a row"},
		{"run", "\xFF\xFEa\x00\n\x00\x00\xD8b\x00", 2, "starts as UTF-16"},
		{"./run.sh", "SRR101\nSRR102\nSRR103", 1, "looks like a value"},
		{"run", "a,b\n1,caf\xE9", 2, "UTF-8"},
		{"run", "a,b\n1,2\n3,4,5\n6,7", 3, "column 3"},
		{"run", "a,b\n\n3,4,5\n6,7,8", 3, "column 3"},
		{"run", ",a,b\n0,x,y", 2, "column 1"},
		{"run", "a,b,c\n1,2,3\n4,5", 3, "2 of the 3"},
		{"run", "a,b\n1,\"2\n3,4\n5,\"6\"\n", 2, "quote"},
		{"run $a_b", "a b,a_b\n1,2", 1, "both"},
		{"run", "a b,a_b\n1,2", 1, "gives no variable"},
		{"run", "x,1.5\ny,2", 1, "header"},
		{"run", "a,b\n#1,2", 2, "comment"},
		{"run", "a,b\nx,2\nTotal,2", 3, "totals"},
		{"run", "a,b\nx,2\n,\nfrom lab 3,", 4, "note"},
		{"run", "My samples\nS\na", 1, "cannot tell"},
		{"./script", "# id,reads\na,a.fq\nb,b.fq", 1, "a comment or the header"},
		{"run $id", "Samples,May\nid,reads\na,a.fq", 1, "a title or the header"},
		{"run $AB", "a b,Ab\n1,2", 1, "not clear whether $AB"},
		{"run", "a,b,c\n,mg,-\nx,1,2", 2, "units"},
		{"run $a", "```\na\nb\n```", 1, "Markdown"},
	} {
		_, err := fill(t, c.command, c.text)
		t.Run(c.text, func(t *testing.T) { wantError(t, err, c.line, c.cause) })
	}
}

func TestOnlyMarkedJobsAreFilled(t *testing.T) {
	jobs := jobsOf(t, `{"env": {"array": "each"}} {"array": {"count": 2}}`)
	sheet, err := jobfile.ReadSheet(strings.NewReader("Title\na,b\n\n1,\"\n2\"\n3,4"), nil)
	if err != nil || !slices.Equal(sheet.Lines, []int{4, 6}) || !slices.Equal(sheet.Variables, []string{"a", "b"}) {
		t.Fatalf("got %+v, %v", sheet, err)
	}
	for _, job := range jobs {
		if got := sheet.Fill(job); string(got.JSON) != string(job.JSON) {
			t.Errorf("%s became %s", job.JSON, got.JSON)
		}
	}
}

func FuzzAnyTextGivesJSONOrALine(f *testing.F) {
	for _, seed := range []string{anchored, "T\n\na,b\n\"1\" ,#\n", "a\tb\n1\t2", "{\"jobs\": [{\n\"a\": [1]}]}\n{}", "a \\\nb\n"} {
		f.Add(seed)
	}
	f.Add("#!/bin/sh\n#SBATCH -c2 --array=1-3%2 -t 1-2\ncat <<A\n${SLURM_JOB_ID:-0}\nA\n")
	f.Fuzz(func(t *testing.T, text string) {
		d, parseErr := read("", text)
		if parseErr == nil && (!json.Valid(d.Body()) || d.Line("/jobs/0/a/0") < 1) {
			t.Errorf("got %s", d.Body())
		}
		items, sheetErr := fill(t, "run $a", text)
		if sheetErr == nil && !json.Valid([]byte("["+items+"]")) {
			t.Errorf("got %s", items)
		}
		for _, err := range []error{parseErr, sheetErr} {
			if e, ok := errors.AsType[*batch.Error](err); err != nil && (!ok || e.Line < 1) {
				t.Errorf("got %#v", err)
			}
		}
	})
}
