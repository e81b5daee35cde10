//go:build linux

package kubetest

import (
	"fmt"
	"io/fs"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/e2e/sheaftest"
)

// wantFiles checks the paths of all of a batch's regular files.
func (s *site) wantFiles(id int64, want ...string) {
	s.t.Helper()
	var paths []string
	for _, file := range sheaftest.Get[batch.FilePage](s.Client, "/batches/%d/files/", id).Files {
		paths = append(paths, file.Path)
	}
	if got, want := strings.Join(paths, " "), strings.Join(want, " "); got != want {
		s.t.Errorf("the batch has %q, want %q", got, want)
	}
}

func TestFilesThatNoOutputNamesAreKept(t *testing.T) {
	s := newSite(t, settings{})
	const needs60Mi = "dd if=/dev/zero of=/dev/null bs=60M count=1 status=none"
	id := s.runCases([]jobCase{
		{keepingScratch(object{"command": "true"}), "exited 0", ""},
		{keepingScratch(object{"image": dashImage, "command": "umask 077; echo hi >out; touch ~/.file; ln -s out link"}),
			"exited 0", `were not kept: "link"`},
		{keepingScratch(object{
			"parent_ids":  []int{2},
			"input_files": copies("batch://jobs/2/out", "same", "batch://jobs/2/out", "edited", "batch://jobs/2/out", "moved"),
			"command":     "echo HI >edited; mv moved renamed; exit 3",
		}), "exited 3", ""},
		{keepingScratch(object{"command": "echo late >f; " + untilStopped, "timeout": 10}), "timed_out", "stopping\n"},
		{object{"command": "echo late >f; trap '' TERM; sleep 1000", "timeout": 10,
			"output_files": copies("f", "batch://late"), "always_copy_output": true}, "timed_out", ""},
		{keepingScratch(object{"command": "touch f; " + needs60Mi + " || sleep 1000", "resources": object{"memory": "32Mi"}}), "out_of_memory", ""},
		{keepingScratch(object{"command": "touch whole; while echo more; do sleep 0.1; done >half &"}), "copy_failed 0", "was still writing"},
	})
	s.wantFiles(id, "jobs/2/out", "jobs/3/edited", "jobs/3/renamed", "jobs/4/f", "jobs/6/f", "jobs/7/half", "jobs/7/whole", "late")
	s.wantFile(id, "jobs/3/edited", "HI\n")
}

func TestAnAttemptsOutputsReplaceThoseOfEarlierOnes(t *testing.T) {
	s := newSite(t, settings{})
	const script = "mkdir o; echo x >o/part-$SHEAF_ATTEMPT; test $SHEAF_ATTEMPT = 2"
	retry := object{"attempts": 2}
	id := s.submit(
		object{"command": script, "retry": retry, "always_copy_output": true, "output_files": copies("o", "batch://o")},
		keepingScratch(object{"command": script, "retry": retry}),
	)
	s.finish(id, batch.StateSuccess)
	s.wantFiles(id, "jobs/2/o/part-2", "o/part-2")

	// A later request writes one of those files, and depends on neither job.
	rival := s.small(object{"command": "echo rival >f", "output_files": copies("f", "batch://o/part-2")})
	s.Must(http.StatusOK, http.MethodPost, fmt.Sprintf("/batches/%d/jobs", id), encode(t, rival))
	s.finish(id, batch.StateFailure)
	s.wantAttempts(id, 3, `copy_failed 0 copying the output "f" to "batch://o/part-2": job 1 writes "batch://o/part-2" too`)
	s.wantFile(id, "o/part-2", "x\n")
}

func TestAChildGetsFilesAsTheyWereLeft(t *testing.T) {
	s := newSite(t, settings{})
	optional := func(from, to string) object { return object{"from": from, "to": to, "optional": true} }
	id := s.submit(
		object{
			"name":    "parent",
			"command": "mkdir empty o; ln -s missing o/link; touch -t 200101010000 o/z.bam; touch o/a.bai a.vcf b.vcf c.txt",
			"output_files": append(copies("empty", "batch://empty", "o", "batch://o", "*.vcf", "batch://vcf/"),
				optional("absent", "batch://absent")),
		},
		object{
			"after":   []string{"parent"},
			"command": "echo * v/*; rmdir empty; readlink o/link; date -r o/z.bam +%Y; test o/a.bai -nt o/z.bam",
			"input_files": append(copies("batch://empty", "empty", "batch://o", "o", "batch://vcf/b*", "v/"),
				optional("batch://absent", "absent")),
		})
	s.finish(id, batch.StateSuccess)
	s.wantLog(id, 2, "empty o v v/b.vcf\nmissing\n2001\n")
	s.wantFiles(id, "o/a.bai", "o/z.bam", "vcf/a.vcf", "vcf/b.vcf")
}

// manyFiles is a job that fills a folder with files whose names and texts differ by attempt.
func manyFiles(name string, count int) object {
	return object{
		"name": name, "resources": object{"cpu": 0.3}, "output_files": copies("o", "batch://"+name),
		"command": fmt.Sprintf("mkdir o; for i in $(seq %d); do echo $SHEAF_ATTEMPT >o/$SHEAF_ATTEMPT-$i; done", count),
	}
}

// countByAttempt is a job that prints how many of the files of manyFiles each attempt wrote.
func countByAttempt(parent string) object {
	return object{
		"after": []string{parent}, "resources": object{"cpu": 0.3}, "input_files": copies("batch://"+parent, "o"),
		"command": "find o -type f | xargs cat | sort | uniq -c | xargs",
	}
}

func (s *site) countObjects() (count int) {
	_ = filepath.WalkDir(filepath.Join(s.env.DataDir(), "store"), func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			count++
		}
		return nil // files come and go meanwhile
	})
	return count
}

func TestAnInterruptedCopyMixesNothingUp(t *testing.T) {
	t.Parallel()
	for name, interrupt := range map[string]func(s *site, pod string){
		"the server is stopped": func(*site, string) {},
		"and the pod is deleted": func(s *site, pod string) {
			s.send(http.MethodDelete, "/pods?fieldSelector=metadata.name="+pod, nil)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, settings{})
			const count = 1500
			id := s.submit(manyFiles("parent", count), countByAttempt("parent"))
			pod := s.pod(id, 1).Name
			eventually(t, "some outputs to be in the store", func() bool { return s.countObjects() > 20 })
			s.server.Stop()
			interrupt(s, pod)
			s.restart()

			s.finish(id, batch.StateSuccess)
			attempts := len(s.Job(id, 1).Attempts)
			s.wantLog(id, 2, fmt.Sprintf("%d %d\n", count, attempts))
			t.Logf("the parent had %d attempts", attempts)
		})
	}
}
