//go:build unix

package runtest

import (
	"strconv"
	"strings"
	"testing"

	"github.com/xuri/excelize/v2"

	"example.com/sheaf/batch/e2e/sheaftest"
)

// asWorkbook saves comma-separated text, which has no quotes, as an .xlsx file.
func asWorkbook(t *testing.T, text string) string {
	t.Helper()
	book := excelize.NewFile()
	for i, line := range strings.Split(text, "\n") {
		cells := strings.Split(line, ",")
		if err := book.SetSheetRow("Sheet1", "A"+strconv.Itoa(i+1), &cells); err != nil {
			t.Fatal(err)
		}
	}
	saved, err := book.WriteToBuffer()
	if err != nil {
		t.Fatal(err)
	}
	return saved.String()
}

func TestSheetsAsInstrumentsAndSpreadsheetsWriteThem(t *testing.T) {
	onBoth(t, func(t *testing.T, env *sheaftest.Env) {
		c := serveForCommands(t, env)
		env.Write("each.yaml", "array: each\ncommand: echo \"sample $SAMPLE_ID.\"\n")
		env.Write("accessions.txt", "SRR1\nSRR2\nSRR3\n")
		wantSubmitRefused(t, env, "each.yaml --each accessions.txt", "accessions.txt:1", "none of the variables", "$SAMPLE_ID")

		const repeated = "note,Sample ID,note\nx,s1,y\n"
		for _, sheet := range [][2]string{
			{"illumina.csv", "[Header]\nFileFormatVersion,2\n\n[Data]\nSample_ID,index\ns1,ACGT\n"},
			{"repeated.csv", repeated},
			{"repeated.xlsx", asWorkbook(t, repeated)},
		} {
			env.Write(sheet[0], sheet[1])
			sheaftest.WantIn(t, env.MustRun("submit", "each.yaml", "--each", sheet[0], "--dry-run"), "Sheet: 1 row of SAMPLE_ID")
			id := strings.TrimSpace(env.MustRun("submit", "each.yaml", "--each", sheet[0], "-q", "--wait"))
			sheaftest.WantIn(t, c.Text("/batches/%s/jobs/1/log", id), "sample s1.")
		}

		env.Write("copy.yaml", "array: each\ncommand: ls\ninput_files: [{from: 'batch://reads/${fastq}', to: a}]\n")
		env.Write("gap.xlsx", asWorkbook(t, "Run 12\n\nid,fastq\n# lost\na,a.fq\nb,"))
		wantSubmitRefused(t, env, "copy.yaml --each gap.xlsx", "gap.xlsx:6: fastq (cell B6): is empty")
	})
}
