package jobfile_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/jobfile"
	"example.com/sheaf/batch/rules/decode"
	"example.com/sheaf/batch/rules/sizing"
)

func specsOf(name string, format jobfile.Format, text string, fields jobfile.Fields) ([]*batch.Spec, error) {
	f, err := open(name, format, text)
	if err != nil {
		return nil, err
	}
	if err := f.SetFields(fields); err != nil {
		return nil, err
	}
	var specs []*batch.Spec
	for job, err := range f.Jobs() {
		if err != nil {
			return nil, err
		}
		spec, err := decode.Spec(job.JSON)
		if err != nil {
			return nil, err
		}
		specs = append(specs, spec)
	}
	return specs, nil
}

func scriptJob(t *testing.T, name, text string, fields jobfile.Fields) *batch.Spec {
	t.Helper()
	specs, err := specsOf(name, "", text, fields)
	if err != nil || len(specs) != 1 {
		t.Fatalf("%q: got %d jobs and %v", text, len(specs), err)
	}
	return specs[0]
}

func TestAScriptIsOneJobHoweverItIsSaved(t *testing.T) {
	const text = "#!/bin/sh\n#SBATCH -c 2\ncd é\nrm <a >b\n"
	for _, name := range []string{"job.sh", "job", "job.yaml", "job.csv"} {
		for _, saved := range asSaved(text) {
			spec := scriptJob(t, "folder/"+name, saved, jobfile.Fields{})
			command := strings.TrimRight(strings.ReplaceAll(spec.Command.Shell, " \n", "\n"), "\n") + "\n"
			if command != strings.Replace(text, "#SBATCH", "##SBATCH", 1) || spec.Name != name || spec.Resources.CPU != "2" {
				t.Errorf("%q gives %+v", saved, spec)
			}
		}
	}
}

func TestAScriptKeepsACarriageReturnThatEndsNoLine(t *testing.T) {
	got := scriptJob(t, "", "#!/bin/sh\r\ntr -d '\r'\r\n", jobfile.Fields{}).Command.Shell
	if got != "#!/bin/sh\ntr -d '\r'\n" {
		t.Errorf("got %q", got)
	}
}

func TestDirectivesAreObeyed(t *testing.T) {
	for options, want := range map[string]string{
		`--job-name="a b" # a comment`:     `"name":"a b"`,
		"-J a -N1 -n 1":                    `"name":"a"`,
		"-c4 --mem 8g":                     `"resources":{"cpu":"4","memory":"8Gi"}`,
		"--mem=500 --tmp=2TB":              `"resources":{"memory":"500Mi","storage":"2Ti"}`,
		"--mem-per-cpu=1K -c 2 -c 3":       `"resources":{"cpu":"3","memory":"3Ki"}`,
		"--gres=gpu":                       `"resources":{"gpu":1}`,
		"--gres=gpu:2":                     `"resources":{"gpu":2}`,
		"--gpus=3":                         `"resources":{"gpu":3}`,
		"-t 90":                            `"timeout":"1h30m0s"`,
		"-t 10:30":                         `"timeout":"11m0s"`,
		"-t 01:08:00":                      `"timeout":"1h8m0s"`,
		"-t 2-3":                           `"timeout":"51h0m0s"`,
		"-t 1-0:30":                        `"timeout":"24h30m0s"`,
		"--array=8,0-4:4,4":                `[{"SLURM_ARRAY_TASK_ID":"0"},{"SLURM_ARRAY_TASK_ID":"4"},{"SLURM_ARRAY_TASK_ID":"8"}]`,
		"--array=1-10%4":                   `{"max_running":4,`,
		"--cpus-per-task=4 --time=0":       `{"slurm_variables":"SLURM_CPUS_PER_TASK"},"resources":{"cpu":"4"}}`,
		"--array=7\n##SBATCH -o a\n# -c 2": `{"name":"SLURM_ARRAY_TASK_COUNT","value":"1"}`,
	} {
		body := string(parse(t, "", "#!/bin/sh\n\n# About.\n#SBATCH "+options+"\ntrue\n").Body())
		if !strings.Contains(body, want) {
			t.Errorf("%s: %s lacks %s", options, body, want)
		}
	}
}

func TestWhatCannotBeObeyedIsRefused(t *testing.T) {
	for text, advice := range map[string]string{
		"#SBATCH --output=%j.out":          "sheaf logs",
		"#SBATCH -p long":                  "resources.pool",
		"#SBATCH -c 2 --dependency=ok:1":   "field after",
		"#SBATCH --exclusive":              "no flag or field",
		"#SBATCH --ntasks=4":               "--cpus-per-task",
		"#SBATCH --gres=gpu:a100:1":        "type",
		"#SBATCH --mem=0":                  "all that a node has",
		"#SBATCH --mem=1.5G":               "whole number",
		"#SBATCH --mem=1G --mem-per-cpu=1": "only one",
		"#SBATCH --mem":                    "needs a value",
		"#SBATCH –mem=4G":                  "plain hyphens",
		"#SBATCH --time=2h":                "HOURS:MINUTES",
		"#SBATCH --array=1-$N":             "1-10",
		"#SBATCH --array=0-99999999999":    "at most 1000000",
		"#PBS -l walltime=1:00:00,mem=4gb": "--memory (the field resources.memory); give --time-limit",
		"#BSUB -J a[1-10]":                 "--array",
		"#$ -pe smp 4":                     "--cpu",
		"#HQ --cpus=2":                     "--cpu",
		"echo $SLURM_ARRAY_TASK_ID":        "give --array",
		"echo ${SLURM_JOB_ID}-a":           "SHEAF_JOB_ID",
		"cd $PBS_O_WORKDIR":                "empty folder",
	} {
		_, err := read("", "#!/bin/sh\n"+text+"\ntrue\n")
		t.Run(text, func(t *testing.T) { wantError(t, err, 2, advice) })
	}
	for text, cause := range map[string]string{
		"#!/bin/sh\nset -e\n#SBATCH -c 2\n":                                "after the first command",
		"#!/bin/sh\n#SBATCH -c 2\nsrun true\n":                             "srun",
		"#!/bin/sh\n#SBATCH -a 1-3\necho $SHEAF_ARRAY_INDEX\n":             "counts from 0",
		"#!/usr/bin/python3\n#SBATCH -c 2\nos.environ['SLURM_NODELIST']\n": "--env, or read it with a default",
		"#!/usr/bin/Rscript\n#SBATCH -c 2\nSys.getenv('SLURM_JOB_ID')\n":   "read SHEAF_BATCH_ID and SHEAF_JOB_ID",
		"# About.\n\n#!/bin/sh\ntrue\n":                                    "move it to the top",
	} {
		_, err := read("", text)
		t.Run(cause, func(t *testing.T) { wantError(t, err, 3, cause) })
	}
}

func TestEveryRefusedDirectiveIsListed(t *testing.T) {
	_, err := read("", "#!/bin/sh\n#SBATCH -o a\n#SBATCH -c 2\n#SBATCH -e b\n")
	errs, _ := errors.AsType[jobfile.LineErrors](err)
	if len(errs) != 2 || errs[0].Line != 2 || errs[1].Line != 4 {
		t.Errorf("got %#v", errs)
	}
}

func TestAScriptThatDoesNotNeedASchedulerIsLeftAlone(t *testing.T) {
	for _, text := range []string{
		"#!/bin/sh\ncat > inner.sh <<'EOF'\n#!/bin/sh\n#SBATCH -c 2\nEOF\n",
		"#!/bin/sh\n# $SLURM_JOB_ID\necho ${SLURM_JOB_ID:-local} \\$SLURM_NODELIST $PBS_VOLUME\n",
		"#!/bin/sh\nSLURM_JOB_ID=1\necho $SLURM_JOB_ID\n",
	} {
		got, _ := json.Marshal(scriptJob(t, "", text, jobfile.Fields{}))
		want, _ := json.Marshal(batch.Spec{Command: batch.Command{Shell: text}})
		if string(got) != string(want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestFlagsWinOverDirectivesAndTheVariablesFollow(t *testing.T) {
	const text = "#!/bin/sh\n#SBATCH -c 2 --mem-per-cpu=1G -a 1-9\necho $SLURM_MEM_PER_NODE $SLURM_ARRAY_TASK_STEP $SLURM_SUBMIT_DIR\n"
	indexes, err := jobfile.ParseIndexes("2-6:2")
	if err != nil {
		t.Fatal(err)
	}
	spec := scriptJob(t, "", text, jobfile.Fields{CPU: "4", Array: indexes, Env: batch.Env{{Name: "SLURM_SUBMIT_DIR", Value: "/a"}}})
	var env []string
	for _, v := range append(spec.Env, sizing.SlurmVars(spec, batch.Shape{CoresMcpu: 4000, MemoryBytes: 4 << 30})...) {
		env = append(env, fmt.Sprintf("%s=%s", strings.TrimPrefix(v.Name, "SLURM_"), v.Value))
	}
	slices.Sort(env)
	const want = "ARRAY_TASK_COUNT=3 ARRAY_TASK_MAX=6 ARRAY_TASK_MIN=2 ARRAY_TASK_STEP=2 CPUS_PER_TASK=4 MEM_PER_CPU=1024 MEM_PER_NODE=4096 SUBMIT_DIR=/a"
	memory, _ := spec.Resources.Memory.Bytes()
	if got := strings.Join(env, " "); got != want || memory != 4<<30 || spec.Array.Len() != 3 {
		t.Errorf("got %s, and %+v", got, spec)
	}
}

func TestAScriptMayReadAVariableWhoseAbsenceItAllowsFor(t *testing.T) {
	for _, code := range []string{
		`os.environ.get("SLURM_JOB_ID")`, `os.getenv('SLURM_JOB_ID')`, `if "SLURM_JOB_ID" in os.environ: pass`,
		`Sys.getenv("SLURM_JOB_ID", "0")`, `$ENV{SLURM_JOB_ID} // 0`, `process.env.SLURM_JOB_ID ?? 0`,
	} {
		scriptJob(t, "", "#!/usr/bin/env any\n#SBATCH -c 2\n"+code+"\n", jobfile.Fields{})
	}
}

func TestASizeVariableThatTheUserGivesIsKept(t *testing.T) {
	spec := scriptJob(t, "", "#!/bin/sh\n#SBATCH -c 2\ntrue\n", jobfile.Fields{})
	spec.Env = batch.Env{{Name: "SLURM_CPUS_PER_TASK", Value: "7"}}
	if got := sizing.SlurmVars(spec, batch.Shape{CoresMcpu: 2000}); len(got) != 0 {
		t.Errorf("got %v", got)
	}
}
