//go:build unix

package runtest

import (
	"compress/gzip"
	"fmt"
	"io"
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/e2e/sheaftest"
	"example.com/sheaf/batch/rules/lifecycle"
)

func TestScriptsRunAsWrittenOrFail(t *testing.T) {
	t.Parallel()
	sheaftest.Require(t, "bash", "gzip", "git")
	cases := []struct {
		script string
		state  batch.JobState
		// log must be in the job's log, and message in its attempt's message.
		log, message string
	}{
		{script: "cat missing > out.txt\necho done", state: batch.Failed, log: "missing"},
		{script: "echo text > broken.gz; gzip -dc broken.gz | wc -l", state: batch.Failed, log: "broken.gz"},
		{script: "echo --lr=$learning_rate", state: batch.Failed, message: "learning_rate is not set"},
		{script: "yes | head -1", state: batch.Failed, log: "sheaf: exit code 141", message: "| head"},
		{script: "echo 'P=S' > env.sh; source env.sh; echo ${P}{1..3}; set -o pipefail", state: batch.Success, log: "S1 S2 S3\n"},
		{script: "#!/bin/bash -e\n[[ 2 -gt 1 ]] && echo right", state: batch.Success, log: "right\n"},
		{script: "#!/bin/sh\nfalse\necho \"[$unset]\"", state: batch.Success, log: "[]\n"},
		{script: strings.Repeat("# a long script\n", 10_000) + "echo line $LINENO", state: batch.Success, log: "line 10001\n"},
		{script: "git config --global user.name x; mkdir -p ~/.cache; cat ~/.gitconfig; ls -A; echo end", state: batch.Success, log: "name = x\nend\n"},
	}
	onDatabase(t, "", func(t *testing.T, env *sheaftest.Env) {
		c := serve(t, env, "").Admin()
		var jobs []object
		for _, test := range cases {
			jobs = append(jobs, object{"command": test.script, "array": object{"items": []object{{"lr": "0.1"}}}})
		}
		id := submit(t, c, jobs...)
		c.Finish(id, batch.StateFailure)
		for i, test := range cases {
			job := c.Job(id, int64(i+1))
			wantJob(t, job, test.state, batch.OutcomeExited)
			sheaftest.WantIn(t, c.Log(id, job.JobID), test.log)
			sheaftest.WantIn(t, job.Attempts[0].Message, test.message)
		}
	})
}

func TestAHiddenKillByTheMemoryLimitIsRetriedWithMore(t *testing.T) {
	t.Parallel()
	onDatabase(t, "", func(t *testing.T, env *sheaftest.Env) {
		c := serve(t, env, "").Admin()
		skipIfCaveat(t, c, lifecycle.MemoryNotEnforced, "a memory cgroup that it can write")
		const needs150Mi = "dd if=/dev/zero bs=150M count=1 2>/dev/null"
		var jobs []object
		for _, command := range []any{
			needs150Mi + " | gzip -1 > out.gz",
			[]string{"sh", "-c", needs150Mi + " | gzip -1 > out.gz"},
			needs150Mi + " > /dev/null || true",
		} {
			jobs = append(jobs, object{"command": command, "resources": object{"memory": "64Mi"}, "retry": object{"memory_factor": 4}})
		}
		id := submit(t, c, jobs...)
		c.Finish(id, batch.StateSuccess)
		for i := range jobs {
			wantJob(t, c.Job(id, int64(i+1)), batch.Success, batch.OutcomeOutOfMemory, batch.OutcomeExited)
		}
	})
}

func TestAnOutputOfAProcessSubstitutionIsWhole(t *testing.T) {
	t.Parallel()
	sheaftest.Require(t, "bash", "gzip")
	onDatabase(t, "", func(t *testing.T, env *sheaftest.Env) {
		c := serve(t, env, "executor: {kill_grace: 2m}").Admin()
		id := submit(t, c, object{
			"command":      []string{"bash", "-c", "seq 200000 > >(sleep 0.2; gzip -9 > n.gz)"},
			"output_files": []object{{"from": "n.gz", "to": "batch://n.gz"}},
		})
		c.Finish(id, batch.StateSuccess)
		file, err := gzip.NewReader(strings.NewReader(c.Text("/batches/%d/files/n.gz", id)))
		sheaftest.Must(t, err)
		text, err := io.ReadAll(file)
		sheaftest.Must(t, err)
		if lines := strings.Count(string(text), "\n"); lines != 200000 {
			t.Errorf("the file has %d lines", lines)
		}
	})
}

func TestJobsAtOnceKeepTheirOwnFilesInASharedFolder(t *testing.T) {
	t.Parallel()
	onDatabase(t, "", func(t *testing.T, env *sheaftest.Env) {
		c := serve(t, env, "").Admin()
		// Each job reads its file only when both have written theirs.
		script := fmt.Sprintf("cd '%s'; echo $S > w.$$; touch $S; until [ -e a -a -e b ]; do sleep 0.02; done; cat w.$$", t.TempDir())
		id := submit(t, c, object{"command": script, "array": object{"items": []object{{"S": "a"}, {"S": "b"}}}})
		c.Finish(id, batch.StateSuccess)
		if got := c.Log(id, 1) + c.Log(id, 2); got != "a\nb\n" {
			t.Errorf("the jobs read %q", got)
		}
	})
}
