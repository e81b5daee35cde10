//go:build linux

package kubetest

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/sheaf/batch"
)

func TestFilesThatCannotBeStoredAreFetchedFromThePod(t *testing.T) {
	s := newSite(t, settings{})
	onePerHost := object{"one_per": []string{"host"}}
	// The server refuses a path this long at once.
	const script = `umask 077; echo precious >result; ln -s result link; mkfifo pipe
		deep=$(printf '%0200d/' 1 2 3 4 5 6 7); mkdir -p "$deep"; echo deep >"$deep/file"`
	id := s.submit(keepingScratch(object{"name": "work", "image": bashImage, "command": script, "placement": onePerHost}))
	s.finish(id, batch.StateFailure)
	s.wantAttempts(id, 1, "copy_failed 0 keeping the job's files")
	s.wantFiles(id)
	eventually(t, "the pod to be set aside", func() bool { return s.pod(id, 1).Labels["sheaf/attempt"] == "" })

	// A new leader sweeps as soon as it leads. It tells a job why the kept pod leaves it no room.
	s.restart()
	next := s.small(object{"name": "work", "command": "true", "placement": onePerHost})
	s.Must(http.StatusOK, http.MethodPost, fmt.Sprintf("/batches/%d/jobs", id), encode(t, next))
	s.awaitWaiting(id, 2, "sheaf/unstored hold room until they are deleted: 1 now")

	message := s.Job(id, 1).Attempts[0].Message
	_, fetch, found := strings.Cut(message, "fetch them with: ")
	if !found {
		t.Fatalf("no command in %q", message)
	}
	home := t.TempDir() // also takes kubectl's cache
	run(t, "", "env", "--chdir", home, "HOME="+home, "sh", "-ec", fetch+"; tar -xf "+s.pod(id, 1).Name+".tar")
	for pattern, want := range map[string]string{"result": "precious\n", "link": "precious\n", "*/*/*/*/*/*/*/file": "deep\n"} {
		paths, err := filepath.Glob(filepath.Join(home, pattern))
		if err != nil || len(paths) != 1 {
			t.Fatalf("%s matches %q in the archive: %v", pattern, paths, err)
		}
		got, err := os.ReadFile(paths[0])
		if err != nil || string(got) != want {
			t.Errorf("%s holds %q, want %q: %v", pattern, got, want, err)
		}
	}

	// A finalizer would keep the pod for ever, since no server looks at it any more.
	if finalizers := s.pod(id, 1).Finalizers; len(finalizers) > 0 {
		t.Errorf("the kept pod has the finalizers %q", finalizers)
	}
	kubectl(t, "", "--namespace", s.name, "delete", "pod", "--selector", "sheaf/unstored", "--wait=false")
	s.finish(id, batch.StateFailure)
	s.wantAttempts(id, 1, "copy_failed 0")
	s.wantAttempts(id, 2, "exited 0")
}
