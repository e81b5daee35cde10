//go:build unix

package runtest

import (
	"net/http"
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/e2e/sheaftest"
)

// serveForCommands starts a server that env's commands talk to.
func serveForCommands(t *testing.T, env *sheaftest.Env) *sheaftest.Client {
	server := serve(t, env, "")
	env.Vars["SHEAF_LISTEN"] = strings.TrimPrefix(server.URL(), "http://")
	return server.Admin()
}

// wantSubmitRefused runs sheaf submit, and its dry run, and requires each of the parts in both refusals.
func wantSubmitRefused(t *testing.T, env *sheaftest.Env, arguments string, parts ...string) {
	t.Helper()
	for _, command := range []string{"submit ", "submit --dry-run "} {
		result := env.Run(strings.Fields(command + arguments)...)
		if result.Code == 0 {
			t.Fatalf("%s%s was accepted:\n%s", command, arguments, result.Output())
		}
		sheaftest.WantIn(t, result.Output(), parts...)
	}
}

func TestJobsThatWouldLoseOrMixUpFilesAreRefused(t *testing.T) {
	onBoth(t, func(t *testing.T, env *sheaftest.Env) {
		c := serveForCommands(t, env)

		env.Write("patients.csv", "patient,sample\np1,tumor\np1,normal\np2,tumor\n")
		env.Write("call.yaml", `
array: each
command: echo "$patient" > out.txt
output_files: [{from: out.txt, to: "batch://res/${sample}.txt"}]
`)
		wantSubmitRefused(t, env, "call.yaml --each patients.csv", "patients.csv:2", "patients.csv:4", "batch://res/tumor.txt")

		const merge = `
jobs:
  - name: part
    array: {count: 4}
    command: mkdir o; echo x > o/$SHEAF_ARRAY_INDEX
    output_files: [{from: o/, to: "batch://parts"}]
  - name: merge
    command: cat parts/* | wc -l
    input_files: [{from: "batch://parts", to: parts}]
`
		env.Write("merge.yaml", merge)
		wantSubmitRefused(t, env, "merge.yaml", "merge.yaml:9", `add "part" to "after"`)

		env.Write("merge.yaml", merge+"    after: [part]\n")
		env.MustRun("submit", "merge.yaml", "--wait")
		if got := strings.TrimSpace(c.Log(1, 5)); got != "4" {
			t.Errorf("the merge read %s parts", got)
		}
	})
}

func TestEmptyCellIsRefusedOrSkipsAnOptionalFile(t *testing.T) {
	onBoth(t, func(t *testing.T, env *sheaftest.Env) {
		c := serveForCommands(t, env)
		env.Write("reads.csv", "sample,fastq_2\ns1,a.fq\ns2,\ns3,*\n")
		const pipeline = `
jobs:
  - name: fetch
    command: mkdir reads; echo a > reads/a.fq; echo b > reads/b.fq
    output_files: [{from: reads, to: "batch://reads"}]
  - array: each
    after: [fetch]
    command: ls
    input_files: [{from: "batch://reads/${fastq_2}", to: r2OPTIONAL}]
`
		env.Write("align.yaml", strings.Replace(pipeline, "OPTIONAL", "", 1))
		wantSubmitRefused(t, env, "align.yaml --each reads.csv", "reads.csv:3: fastq_2: is empty")

		env.Write("align.yaml", strings.Replace(pipeline, "OPTIONAL", ", optional: true", 1))
		env.MustRun("submit", "align.yaml", "--each", "reads.csv", "--wait")
		for jobID, want := range map[int64]string{2: "r2\n", 3: "", 4: ""} {
			if got := c.Log(1, jobID); got != want {
				t.Errorf("job %d found %q, want %q", jobID, got, want)
			}
		}
	})
}

func TestPatternsAndOptionalOutputs(t *testing.T) {
	onBoth(t, func(t *testing.T, env *sheaftest.Env) {
		c := serve(t, env, "").Admin()
		id := submit(t, c,
			object{"command": "touch a.vcf b.vcf c.txt", "output_files": []object{
				{"from": "*.vcf", "to": "batch://vcf"},
				{"from": "warnings.txt", "to": "batch://warnings.txt", "optional": true},
			}},
			object{
				"command": `touch '*1' a1 'b[1]'`, "array": object{"items": []object{{"v": "*", "w": "b[1]"}}},
				"output_files": append(copying("${v}?", "batch://own"), copying("${w}", "batch://own/${w}")...),
			},
			object{
				"command": "touch unwanted", "array": object{"items": []object{{"v": ""}}},
				"output_files": []object{{"from": "${v}", "to": "batch://skipped", "optional": true}},
			},
		)
		c.Finish(id, batch.StateSuccess)
		wantFiles(t, c, id, "own/*1 own/b[1] vcf/a.vcf vcf/b.vcf")
	})
}

func TestReplacedJobsKeepWhatTheirPathsMean(t *testing.T) {
	t.Parallel()
	onDatabase(t, "", func(t *testing.T, env *sheaftest.Env) {
		c := serveForCommands(t, env)
		env.Write("jobs.yaml", `
jobs:
  - {command: "touch f; false", output_files: []}
  - {command: "touch f; false", output_files: [], array: {count: 1}}
  - command: "false"
    array: {items: [{v: "*"}]}
    output_files: [{from: "${v}", to: "batch://star"}]
`)
		env.MustRun("submit", "jobs.yaml")
		c.Finish(1, batch.StateFailure)
		env.MustRun("replace", "1", "1", "--command", "touch f")
		env.MustRun("replace", "1", "2", env.Write("element.yaml", "command: touch f\n"))
		// This is what the dashboard's editor does.
		edited := strings.Replace(string(c.Job(1, 3).Spec), `"false"`, `"touch f '*'"`, 1)
		c.Must(http.StatusOK, "PUT", "/batches/1/jobs/3", edited)
		env.MustRun("rerun", "1")
		c.Finish(1, batch.StateSuccess)
		wantFiles(t, c, 1, "star")
	})
}
