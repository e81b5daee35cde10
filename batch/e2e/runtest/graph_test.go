//go:build unix

package runtest

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/e2e/sheaftest"
)

func TestGraphRunsWithNoFlags(t *testing.T) {
	onBoth(t, func(t *testing.T, env *sheaftest.Env) {
		server := env.Launch("sheaf", "serve").Await()
		defer server.Stop()
		c, diary := server.Admin(), filepath.Join(env.Home, "diary")
		// The diary is the jobs' own account, against which the server's is checked.
		noted := func(command string) string {
			return fmt.Sprintf("set -e; echo start $SHEAF_JOB_ID >>'%[1]s'; %s; echo end $SHEAF_JOB_ID >>'%[1]s'", diary, command)
		}
		file := func(from, to string) []object { return []object{{"from": from, "to": to}} }
		id := submit(t, c,
			object{"name": "sum", "after": []string{"double"}, "command": noted("echo $(($(cat in/* | tr '\\n' +)0)) | tee sum"),
				"input_files": file("batch://doubles", "in"), "output_files": file("sum", "batch://sum")},
			object{"name": "seed", "command": noted("echo 10 >n"), "output_files": file("n", "batch://seed")},
			object{"name": "add", "after": []string{"seed"}, "array": object{"count": 4}, "command": noted("echo $(($(cat n) + SHEAF_ARRAY_INDEX)) >out"),
				"input_files": file("batch://seed", "n"), "output_files": file("out", "batch://added/${SHEAF_ARRAY_INDEX}")},
			object{"name": "double", "after_each": []string{"add"}, "array": object{"count": 4}, "command": noted("echo $(($(cat n) * 2)) >out"),
				"input_files": file("batch://added/${SHEAF_ARRAY_INDEX}", "n"), "output_files": file("out", "batch://doubles/${SHEAF_ARRAY_INDEX}")},
		)
		n := c.Finish(id, batch.StateSuccess).NJobs
		if file, log := c.Text("/batches/%d/files/sum", id), c.Log(id, n); file != "92\n" || log != file {
			t.Errorf("got the file %q and the log %q, want 92 in both", file, log)
		}

		text, err := os.ReadFile(diary)
		sheaftest.Must(t, err)
		lines := strings.Split(strings.TrimSpace(string(text)), "\n")
		if len(lines) != 20 {
			t.Fatalf("want a start and an end for each of 10 jobs:\n%s", text)
		}
		at := func(what string, jobID int64) int { return slices.Index(lines, fmt.Sprint(what, " ", jobID)) }
		for i := range n {
			job := c.Job(id, i+1)
			wantJob(t, job, batch.Success, batch.OutcomeExited)
			for _, parent := range job.ParentIDs {
				if at("start", i+1) < at("end", parent) {
					t.Errorf("job %d started before its parent %d ended:\n%s", i+1, parent, text)
				}
			}
		}
	})
}

func TestExamplesRun(t *testing.T) {
	onBoth(t, func(t *testing.T, env *sheaftest.Env) {
		read := func(name string) string {
			text, err := os.ReadFile(filepath.Join(sheaftest.Root(t), "examples", name))
			sheaftest.Must(t, err)
			return string(text)
		}
		wantOutput := map[string]string{"hello.json": "hello from ", "pipeline.json": "\n1", "sweep.json": "\n3.1", "bunch.jsonl": "all three have ended"}
		if files, _ := filepath.Glob(filepath.Join(sheaftest.Root(t), "examples", "*.json*")); len(files) != len(wantOutput) {
			t.Fatalf("got the examples %v, want those of %v", files, wantOutput)
		}
		c := serve(t, env, read("sheaf.yaml")).Admin()
		for name, want := range wantOutput {
			body := read(name)
			if strings.HasSuffix(name, ".jsonl") {
				body = `{"jobs": [` + strings.ReplaceAll(strings.TrimSpace(body), "\n", ",") + `]}`
			}
			id, output := c.Submit(body), "\n"
			for i := range c.Finish(id, batch.StateSuccess).NJobs {
				output += c.Log(id, i+1)
			}
			sheaftest.WantIn(t, output, want)
			if got := c.Job(id, 1).Granted; got.Image != "" {
				t.Errorf("%s shows the image %s, though it ran on the machine", name, got.Image)
			}
			sheaftest.WantIn(t, read("README.md"), "`"+name+"`")
		}
	})
}

func TestFlagsAndConfigReachTheJobs(t *testing.T) {
	onBoth(t, func(t *testing.T, env *sheaftest.Env) {
		env.Vars["PASSED"], env.Vars["KEPT"] = "yes", "no"
		config := "executor: {pass_env: [PASSED]}\npools: [{name: standard, price_per_core_hour: 3600}]"
		for _, room := range [][]string{{"--cores", "1500m"}, {"--memory", "5G"}} {
			server := serve(t, env, config, room...)
			// Two jobs at once would meet in the folder.
			command := fmt.Sprintf(`mkdir '%[1]s' && sleep 0.1 && rmdir '%[1]s' && echo "$PASSED/${KEPT:-}/${SHEAF_DB:-}"`, filepath.Join(env.Home, "alone"))
			c := server.Admin()
			id := submit(t, c, object{"command": command, "array": object{"count": 3}})
			if cost := c.Finish(id, batch.StateSuccess).Cost; cost < 0.25 {
				t.Errorf("0.3 core-seconds at 1 a second cost %v", cost)
			}
			if got := c.Log(id, 1); got != "yes//\n" {
				t.Errorf("got the variables %q, want only the one passed on", got)
			}
			server.Stop()
		}
	})
}
