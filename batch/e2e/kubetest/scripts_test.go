//go:build linux

package kubetest

import (
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"regexp"
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/e2e/sheaftest"
)

// jobCase is a job, the start of its one attempt as wantAttempts takes it, and a part of its log.
type jobCase struct {
	job          object
	attempt, log string
}

// runCases submits the jobs as one batch, of which at least one job must fail.
func (s *site) runCases(cases []jobCase) int64 {
	s.t.Helper()
	jobs := make([]object, len(cases))
	for i, c := range cases {
		jobs[i] = c.job
	}
	id := s.submit(jobs...)
	s.finish(id, batch.StateFailure)
	for i, c := range cases {
		jobID := int64(i + 1)
		s.wantAttempts(id, jobID, c.attempt)
		if got := s.Log(id, jobID); !strings.Contains(got, c.log) {
			s.t.Errorf("job %d logged %.500q, want %q in it", jobID, got, c.log)
		}
	}
	return id
}

func in(image string, command any) object { return object{"image": image, "command": command} }

func TestScriptsRunAsWritten(t *testing.T) {
	s := newSite(t, settings{})
	const brokenPipeline = "echo junk >broken.gz; gzip -dc broken.gz | wc -l"
	s.runCases([]jobCase{
		{in(bashImage, "cat missing > out.txt\necho done"), "exited 1", "missing"},
		{in(bashImage, brokenPipeline), "exited 1", "gzip"},
		{in(busybox, brokenPipeline), "exited 1", "gzip"},
		{in(dashImage, brokenPipeline), "error - the script has a pipe", "sh lacks pipefail"},
		{in(bashImage, "echo --lr=$learning_rate"), "exited 1 the variable learning_rate is not set", "unbound variable"},
		{in(bashImage, "echo A=x >env.sh; source ./env.sh; set -o pipefail; echo S{1..3} $A $HOME"), "exited 0", "S1 S2 S3 x /root\n"},
		{in(bashImage, "#!/bin/bash -e\n[[ 2 -gt 1 ]] && echo right"), "exited 0", "right\n"},
		{in(dashImage, "#!/bin/sh\nfalse | echo accepted"), "exited 0", "accepted\n"},
		{in(dashImage, "#!/bin/bash\necho never"), `exited 127 cannot run "/bin/bash"`, ""},
		{object{"image": dashImage, "env": object{"MKL_NUM_THREADS": "7"},
			"command": `mkdir -p ~/.cache; echo "$HOME $SHEAF_CPUS $SHEAF_MEMORY_BYTES $OMP_NUM_THREADS $MKL_NUM_THREADS"; false; echo never`},
			"exited 1", "/.sheaf/home 1 67108864 1 7\n"},
	})
}

// checksumScript prints its own checksum, with no shell. Its text is what a pod's fields might alter.
func checksumScript(size int) jobCase {
	const line = "$(HOME) $$ \\n é \"' \t\r\n"
	text := "#!/bin/busybox sha256sum\n" + strings.Repeat(line, 10)
	text += strings.Repeat("$", size-len(text))
	return jobCase{in(nobody, text), "exited 0", fmt.Sprintf("%x ", sha256.Sum256([]byte(text)))}
}

func TestLongScriptsArriveWhole(t *testing.T) {
	s := newSite(t, settings{})
	s.runCases([]jobCase{
		checksumScript(192 << 10),
		checksumScript(1<<20 - 1000),
		{in(bashImage, strings.Repeat("# padding\n", 15_000)+"echo ran; false; true"), "exited 1", "ran\n"},
	})
	eventually(t, "the script's ConfigMap to go", func() bool {
		return len(list[struct{}](s.namespace, "/configmaps?labelSelector=sheaf/batch")) == 0
	})
}

func TestOnlyTheLongestScriptsNeedTheRightToCreateConfigMaps(t *testing.T) {
	s := newSite(t, settings{})
	role := s.name + "-without-configmaps"
	apply(t, manifest(t, "access.yaml", "sheaf-run-jobs", role, "[configmaps]", "[pods]"))
	kubectl(t, "", "create", "rolebinding", role, "--namespace", s.name, "--clusterrole", role, "--serviceaccount", "sheaf:sheaf")
	kubectl(t, "", "delete", "rolebinding", "sheaf-run-jobs", "--namespace", s.name)
	s.runCases([]jobCase{
		checksumScript(1000),
		{checksumScript(200 << 10).job, "error - a script of more than 192 KiB needs a ConfigMap", "access.yaml"},
	})
}

func TestSupervisorKeepsOutputsWhole(t *testing.T) {
	s := newSite(t, settings{killGrace: "10m"}) // a wait for the wrong process would fail the test
	withOutput := func(image string, command any, output string) object {
		return object{"image": image, "command": command, "output_files": copies(output, "batch://"+output)}
	}
	id := s.runCases([]jobCase{
		// The pause keeps gzip at work after the command's end, however fast the machine is.
		{withOutput(bashImage, []string{"bash", "-c", "seq 200000 > >({ gzip -9; sleep 1; echo end | gzip; } > n.gz)"}, "n.gz"), "exited 0", ""},
		{withOutput(dashImage, "sleep 1000 & mkdir ~/.cache; echo $HOME >home", "home"), "exited 0", ""},
		{withOutput(nobody, []string{"no-such-program"}, "a"), `exited 127 cannot run "no-such-program"`, ""},
		{withOutput(nobody, []string{"/bin"}, "b"), `exited 126 cannot run "/bin"`, ""},
		{withOutput(busybox, "kill -KILL $$", "c"), "exited 137", ""},
	})
	s.wantFile(id, "home", "/.sheaf/home\n")
	unzipped, err := gzip.NewReader(strings.NewReader(s.Text("/batches/%d/files/n.gz", id)))
	sheaftest.Must(t, err)
	numbers, err := io.ReadAll(unzipped)
	if err != nil || !strings.HasSuffix(string(numbers), "\n200000\nend\n") {
		t.Errorf("n.gz holds %d bytes: %v", len(numbers), err)
	}
	if attempts := encode(t, s.Job(id, 1).Attempts); !regexp.MustCompile(`"sha256:[0-9a-f]{64}"`).MatchString(attempts) {
		t.Errorf("the image's digest is not in %s", attempts)
	}
}

func TestOutputOfAKilledWriterIsCopiedOnlyOnRequest(t *testing.T) {
	s := newSite(t, settings{})
	const leavesWriter = "exec 3>half; sleep 1000 & "
	id := s.runCases([]jobCase{
		{object{"command": leavesWriter + "exit 0", "output_files": copies("half", "batch://half")},
			`copy_failed 0 the process "sleep" was still writing the output "half"`, ""},
		{object{"command": leavesWriter + "exit 3", "output_files": copies("half", "batch://asked-for"), "always_copy_output": true},
			`exited 3 the process "sleep"`, ""},
	})
	s.wantFiles(id, "asked-for")
}
