package plan_test

import (
	"testing"

	"example.com/sheaf/batch/rules/decode"
	"example.com/sheaf/batch/rules/plan"
)

func storedError(t *testing.T, text string) error {
	t.Helper()
	spec, err := decode.Spec([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return plan.CheckStored(spec, nil)
}

func TestTextWithNoEffectIsRefusedWhetherSentOrStored(t *testing.T) {
	for members, fault := range map[string]string{
		`"command":"#!/bin/bash\n#SBATCH --array=1-10\necho $SLURM_ARRAY_TASK_ID"`: "/command: the field array",
		`"command":"\r\n# About.\r\n  #PBS -l mem=4gb\r\nx"`:                       "/command: resources.memory",
		`"command":"#SBATCH -c 2\nx","array":{"count":2}`:                          "/command: resources.cpu",

		`"command":["bwa","mem","-t","${SHEAF_CPUS}"]`:                                "/command/3: no shell",
		`"command":["echo","$SHEAF_IO/x"]`:                                            `/command/1: PROGRAM "${SHEAF_IO}"`,
		`"command":["sort","-T","$TMPDIR"]`:                                           "/command/2: no shell",
		`"command":["echo","${A}"],"env":{"A":"1"}`:                                   "/command/1: no shell",
		`"command":["echo","$(A)"],"env":{"A":"1"},"array":{"count":2}`:               "/command/1: no shell",
		`"command":["echo","$SHEAF_ARRAY_INDEX"],"array":{"count":2}`:                 "/command/1: no shell",
		`"command":["python3","-c","run($SHEAF_CPUS)"]`:                               `/command/2: os.environ["SHEAF_CPUS"]`,
		`"command":"x","env":{"OUT":"$SHEAF_IO/out"}`:                                 "/env: not expanded",
		`"name":"a","command":"x","service":{"ready":{"command":["ls","$SHEAF_IO"]}}`: "/service/ready/command/1: no shell",
	} {
		body := "{" + members + "}"
		request{body: body}.refused(t, fault)
		_, _, want := request{body: body}.plan()
		if got := storedError(t, body); got == nil || want == nil || got.Error() != want.Error() {
			t.Errorf("%s, stored: got %v, want %v", body, got, want)
		}
	}
}

func TestTextThatOnlyResemblesItIsAccepted(t *testing.T) {
	for _, members := range []string{
		`"command":"#!/bin/bash\n##SBATCH -c 2\n# SBATCH -c 2\n#PBS buffer\nx"`,
		`"command":"cat > job.sh <<EOF\n#SBATCH -c 2\nEOF"`,
		`"command":"echo $SHEAF_CPUS $A","env":{"A":"1"}`,
		`"command":["env","B=1","bash","-c","echo $SHEAF_CPUS ${A}"],"env":{"A":"1"}`,
		`"command":["awk","-v","A=2","{print $A}"],"env":{"A":"1"}`,
		`"command":["echo","$B","\\$A"],"env":{"A":"1"}`,
		`"command":"eval \"$STEP\"","env":{"STEP":"ls $SHEAF_IO","TEMPLATE":"$USER $STEP"}`,
		`"command":"x","env":{"SHEAF_ARRAY_INDEX":"0","cell":"$SHEAF_IO"}`,
		`"command":["echo","$A"],"env":{"A":"1"},"annotations":{"hail":",,"}`,
	} {
		body := "{" + members + "}"
		request{body: body}.accepted(t)
		if err := storedError(t, body); err != nil {
			t.Errorf("%s, stored: %v", body, err)
		}
	}
}
