package jobfile_test

import (
	"strconv"
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/jobfile"
)

const illuminaV1 = `[Header],,,
IEMFileVersion,4,,
Date,1/2/2024,,
,,,
[Reads],,,
151,,,
151,,,
[Settings],,,
Adapter,CTGT,,
,,,
[Data],,,
Sample_ID,Sample_Name,index,
s1,,ACGT,
s2,two,TTGA,
`

const illuminaV2 = `[Header],
FileFormatVersion,2

[BCLConvert_Settings]
OverrideCycles,Y151;I10;I10;Y151

[BCLConvert_Data],,,
Lane,Sample_ID,Index,,
1,s1,ACGT,,

2,s2,TTGA,,
[Cloud_Settings]
GeneratedVersion,1.3

[Cloud_Data]
Sample_ID,ProjectName
s1,p
s2,q
`

const cellRangerMulti = `# made for run 12
[gene-expression]
reference,/refs/GRCh38
# expect-cells,<int>
[libraries]
fastq_id,fastqs,feature_types
gex,/fq,Gene Expression
[samples]
sample_id,cmo_ids
a,CMO301|CMO302
`

func wantRefusal(t *testing.T, command, text string, line int, cause string) {
	t.Helper()
	_, err := fill(t, command, text)
	wantError(t, err, line, cause)
}

func TestSheetsWithSections(t *testing.T) {
	const (
		v1 = `{"Sample_ID":"s1","Sample_Name":"","index":"ACGT"},{"Sample_ID":"s2","Sample_Name":"two","index":"TTGA"}`
		v2 = `{"Lane":"1","Sample_ID":"s1","Index":"ACGT"},{"Lane":"2","Sample_ID":"s2","Index":"TTGA"}`
	)
	for _, command := range []string{"run $Sample_ID", "./run.sh"} {
		wantItems(t, command, "[Header]\nFileFormatVersion,2\n\n[Data]\nSample_ID,index\ns1,ACGT", `{"Sample_ID":"s1","index":"ACGT"}`)
		for _, saved := range asSaved(illuminaV1) {
			wantItems(t, command, saved, v1)
		}
		wantItems(t, command, strings.ReplaceAll(illuminaV1, ",", ";"), v1)
		wantItems(t, command, illuminaV2, v2)
	}
	wantItems(t, "run $Sample_ID $ProjectName", illuminaV2, `{"Sample_ID":"s1","ProjectName":"p"},{"Sample_ID":"s2","ProjectName":"q"}`)
	wantItems(t, "run $fastqs", cellRangerMulti, `{"fastq_id":"gex","fastqs":"/fq","feature_types":"Gene Expression"}`)
	wantItems(t, "run $sample_id", cellRangerMulti, `{"sample_id":"a","cmo_ids":"CMO301|CMO302"}`)
	wantItems(t, "run $S", "S\n[a1]\n[b]", `{"S":"[a1]"},{"S":"[b]"}`)
	wantItems(t, "run $S", "[Draft]\nS,T\na,b", `{"S":"a","T":"b"}`)

	wantRefusal(t, "run $Lane $Index $ProjectName", illuminaV2, 16, "$ProjectName is a column of [Cloud_Data]")
	wantRefusal(t, "./run.sh", cellRangerMulti, 9, "both [libraries] and [samples]")
	wantRefusal(t, "./run.sh", "[Header]\nDate,today\nRun,12\n[Data]\n", 1, "no samples")
}

func TestTypeAndCommentRowsUnderTheHeader(t *testing.T) {
	for _, text := range []string{
		"id\tdepth\n#q2:types\tnumeric\n#q2:missing\tblank\na\t1\n#b\t2\n",
		"\"id\"\t\"depth\"\n\"#q2:types\"\t\"numeric\"\n\"a\"\t\"1\"\n",
		"id,depth\nstring,integer\na,1\n",
		"id,depth\n<chr>,<dbl>\na,1\n",
		"id,depth\nTYPE,group\na,1\n",
		"id,depth\n#STRING,STRING\na,1\n",
		"#use tabs\n## version 2\nid,depth\n#controls\n#first plate,\na,1\n# b,2\n",
	} {
		for _, command := range []string{"run $id", "./run.sh"} {
			wantItems(t, command, text, `{"id":"a","depth":"1"}`)
		}
	}
	for _, command := range []string{"run $SampleID", "./run.sh"} {
		wantItems(t, command, "#SampleID\tBarcode\n#A study of mice\nm.1\tACGT\n#m.2\tTTGA\n", `{"SampleID":"m.1","Barcode":"ACGT"}`)
	}
	wantItems(t, "run $a", "a,b\nint,float\nfloat,half", `{"a":"int","b":"float"},{"a":"float","b":"half"}`)
	wantRefusal(t, "run $id", "id,reads\na,a.fq\n#b,b.fq\n", 3, `start the row with "# " to skip it`)
}

func TestColumnsThatNoJobUsesMayRepeat(t *testing.T) {
	const text = "id,note,reads,note,%\na,x,a.fq,y,5"
	wantItems(t, "run $id", text, `{"id":"a","reads":"a.fq"}`)
	wantItems(t, "./run.sh", "id,note,note\na,x,y", `{"id":"a"}`)
	for _, command := range []string{"run $id $NOTE", strconv.Quote("#!/usr/bin/env python3\nprint(os.environ['note'], os.getenv(\"id\"))")} {
		wantRefusal(t, command, text, 1, "columns 2 and 4")
	}
}

func TestASheetMustGiveAVariableThatItsJobsNeed(t *testing.T) {
	for _, command := range []string{
		"echo $SAMPLE_ID", "echo ${SAMPLE_ID%.fq} $HOME", "[bash, -lc, 'echo $SAMPLE_ID']", strconv.Quote("#!/bin/sh\necho $SAMPLE_ID"),
		strconv.Quote("cat <<A\n$SAMPLE_ID\nA"), "./run.sh\ninput_files: [{from: 'batch://${SAMPLE_ID}', to: a}]",
	} {
		wantRefusal(t, command, "SRR1\nSRR2\nSRR3\n", 1, `none of the variables that its jobs use ($SAMPLE_ID), since its header is "SRR1"`)
	}
	for _, command := range []string{
		"./run.sh", "./run.sh -t $SHEAF_CPUS $OMP_NUM_THREADS $TMPDIR $1 $$ $? ${THREADS:-4} ${PIPESTATUS[0]}",
		"./run.sh $REF\nenv: {REF: a}", "source env.sh; ./run.sh $REF", `./run.sh | awk '{print $x}' \$y`,
		"f() { ./run.sh $n; }; n=1; f", "for ((i=0; i<2; i++)); do ./run.sh $i; done", "./run.sh | while read -r a b; do echo $b; done",
		strconv.Quote("# uses $NOTHING\ncat <<'A' | perl\nprint $x\nA"),
		strconv.Quote("#!/usr/bin/env python3\nprint(f'${price}', dict(os.environ))"), strconv.Quote("#!/usr/bin/env Rscript\ntable$column"),
		strconv.Quote(strings.Repeat("(", 200_000) + "$x"),
	} {
		wantItems(t, command, "id,reads\nk,k.fq", `{"id":"k","reads":"k.fq"}`)
	}
	wantItems(t, "run $id $OTHER", "id\nk", `{"id":"k"}`)
	wantItems(t, "run $id $OTHER\nenv: {id: 1}", "id\nk", `{"id":"k"}`)
	wantItems(t, "sh -c 'run $ID'; echo $((N + 1))", "id,n\nk,1", `{"ID":"k","N":"1"}`)
}

func TestFaultsNameTheRowAndTheColumn(t *testing.T) {
	book := newWorkbook(t, [][]any{{"Run 12"}, {}, {"note", "id", "note", "reads"}, {"# skipped"}, {"", "a", "", "a.fq"}, {"", "b"}})
	must(t, book.SetSheetName("Sheet1", "Samples"))
	addWorksheet(t, book, "Notes", [][]any{{"none"}})
	for _, c := range []struct{ saved, variable, origin, pointer string }{
		{illuminaV2, "Index", "s:11", "Index"},
		{"# run 12\nid,Index\n#q2:types,\n\"a\n\",1\n\nid,Index\nb,\n", "Index", "s:8", "Index"},
		{save(t, book), "reads", "s:6", `reads (cell D6 in worksheet "Samples")`},
	} {
		sheet, err := jobfile.ReadSheet(strings.NewReader(c.saved), jobsOf(t, "command: run $"+c.variable))
		must(t, err)
		origin, f := sheet.Trace("s", batch.Fault{Pointer: "/array/items/1/" + c.variable, Detail: "is empty"})
		if origin != c.origin || f.Pointer != c.pointer {
			t.Errorf("got %s and %s, want %s and %s", origin, f.Pointer, c.origin, c.pointer)
		}
		origin, f = sheet.Trace("s", batch.Fault{Pointer: "/input_files/0/from", Detail: "for element 1: is missing"})
		if origin != "" || f.Detail != "for "+c.origin+": is missing" {
			t.Errorf("got %q and %s, want the row %s", origin, f.Detail, c.origin)
		}
	}
}
