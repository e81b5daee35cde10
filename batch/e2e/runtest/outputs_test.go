//go:build unix

package runtest

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/e2e/sheaftest"
)

func copying(from, to string) []object { return []object{{"from": from, "to": to}} }

// wantFiles checks the paths of all of a batch's files.
func wantFiles(t *testing.T, c *sheaftest.Client, id int64, want string) {
	t.Helper()
	var paths []string
	for _, file := range sheaftest.Get[batch.FilePage](c, "/batches/%d/files/", id).Files {
		paths = append(paths, file.Path)
	}
	if got := strings.Join(paths, " "); got != want {
		t.Errorf("the batch has %q, want %q", got, want)
	}
}

func TestFilesThatNoOutputNamesAreKept(t *testing.T) {
	onBoth(t, func(t *testing.T, env *sheaftest.Env) {
		c := serve(t, env, "").Admin()
		onlyCopy := env.Write("only-copy.fq", "reads")
		id := submit(t, c,
			object{"command": "echo hi > out.txt; touch ~/.file $TMPDIR/file"},
			object{"command": fmt.Sprintf("mv '%s' renamed.fq; exit 1", onlyCopy)},
			object{"command": "echo hi > out.txt", "output_files": []object{}},
			object{"command": "echo hi > out.txt", "output_files": []object{}, "array": object{"count": 1}},
			object{"command": "echo hi > out.txt", "array": object{"count": 1}},
		)
		c.Finish(id, batch.StateFailure)
		wantFiles(t, c, id, "jobs/1/out.txt jobs/2/renamed.fq jobs/5/out.txt")
		sheaftest.WantIn(t, c.Text("/batches/%d/files/jobs/2/renamed.fq", id), "reads")
	})
}

func TestAnAttemptsOutputsReplaceThoseOfEarlierOnes(t *testing.T) {
	onBoth(t, func(t *testing.T, env *sheaftest.Env) {
		c := serve(t, env, "driver: {retry_backoff: 1ms}").Admin()
		const script = "mkdir o; echo x > o/part-$SHEAF_ATTEMPT; test $SHEAF_ATTEMPT = 2"
		retry := object{"attempts": 2}
		id := submit(t, c,
			object{"command": script, "retry": retry, "always_copy_output": true, "output_files": copying("o", "batch://o")},
			object{"command": script, "retry": retry},
			object{"command": "mkdir o; touch o/other", "output_files": copying("o", "batch://o")},
			object{"command": "test $SHEAF_ATTEMPT = 2 || { touch first; exit 1; }", "retry": retry},
		)
		c.Finish(id, batch.StateSuccess)
		wantFiles(t, c, id, "jobs/2/o/part-2 o/other o/part-2")
	})
}

func TestTwoJobsWriteOneFileOnlyIfOneIsAfterTheOther(t *testing.T) {
	onBoth(t, func(t *testing.T, env *sheaftest.Env) {
		c := serve(t, env, "").Admin()
		writer := func(name string, after ...string) string {
			return fmt.Sprintf(`{"name": %q, "command": "echo %[1]s > f", "after": %s, "output_files": [{"from": "f", "to": "batch://f.txt"}]}`,
				name, strings.ReplaceAll(fmt.Sprintf("%q", after), " ", ","))
		}
		id := c.Submit(`{"jobs": [` + writer("first") + `, {"name": "between", "command": "true", "after": ["first"]}]}`)
		add := func(job string, want batch.State) {
			c.Must(http.StatusOK, "POST", fmt.Sprintf("/batches/%d/jobs", id), job)
			c.Finish(id, want)
		}
		add(writer("later", "between"), batch.StateSuccess)
		add(writer("unrelated", "between"), batch.StateFailure)

		job := c.Job(id, 4)
		wantJob(t, job, batch.Failed, batch.OutcomeCopyFailed)
		sheaftest.WantIn(t, job.Attempts[0].Message, "job 3 writes", "batch://f.txt")
		sheaftest.WantIn(t, c.Text("/batches/%d/files/f.txt", id), "later")
	})
}

func TestAFailedAttemptLeavesItsParentsFileAlone(t *testing.T) {
	onBoth(t, func(t *testing.T, env *sheaftest.Env) {
		c := serve(t, env, "driver: {retry_backoff: 1ms}").Admin()
		id := submit(t, c,
			object{"name": "parent", "command": "echo parent > x", "output_files": copying("x", "batch://x.txt")},
			object{
				"after": []string{"parent"}, "command": "echo $SHEAF_ATTEMPT >> x; test $SHEAF_ATTEMPT = 2",
				"input_files": copying("batch://x.txt", "x"), "output_files": copying("x", "batch://x.txt"),
				"retry": object{"attempts": 2}, "always_copy_output": true,
			})
		c.Finish(id, batch.StateSuccess)
		if got := c.Text("/batches/%d/files/x.txt", id); got != "parent\n2\n" {
			t.Errorf("the file holds %q", got)
		}
	})
}

func TestAPathIsAFileOrAFolder(t *testing.T) {
	onBoth(t, func(t *testing.T, env *sheaftest.Env) {
		c := serve(t, env, "").Admin()
		const file, folder = "touch o", "mkdir -p o/a; touch o/a/b"
		for _, commands := range [][2]string{{file, folder}, {folder, file}} {
			id := submit(t, c,
				object{"name": "first", "command": commands[0], "output_files": copying("o", "batch://res")},
				object{"after": []string{"first"}, "command": commands[1], "output_files": copying("o", "batch://res")})
			c.Finish(id, batch.StateFailure)
			sheaftest.WantIn(t, c.Log(id, 2), `"batch://res" would be both a file and a folder`)
		}
	})
}

func TestAChildGetsAFolderAsItWasLeft(t *testing.T) {
	onBoth(t, func(t *testing.T, env *sheaftest.Env) {
		c := serve(t, env, "").Admin()
		id := submit(t, c,
			object{
				"name":         "parent",
				"command":      "mkdir empty o; ln -s missing o/link; touch -t 200101010000 o/z.bam; touch o/a.bai",
				"output_files": append(copying("empty", "batch://empty"), copying("o", "batch://o")...),
			},
			object{
				"after":       []string{"parent"},
				"command":     "rmdir empty; test $(readlink o/link) = missing; test o/a.bai -nt o/z.bam",
				"input_files": append(copying("batch://empty", "empty"), copying("batch://o", "o")...),
			})
		c.Finish(id, batch.StateSuccess)
		wantFiles(t, c, id, "o/a.bai o/z.bam")
	})
}

// manyFiles is a script that fills a folder with files whose names and texts differ by attempt.
func manyFiles(count int) string {
	return fmt.Sprintf(`mkdir o; for ((i = 0; i < %d; i++)); do echo $SHEAF_ATTEMPT > o/$SHEAF_ATTEMPT-$i; done; echo $SHEAF_ATTEMPT > o/same`, count)
}

// countByAttempt is a script that prints how many of the files of manyFiles each attempt wrote.
const countByAttempt = `cat o/* | sort | uniq -c | xargs`

func TestAShutdownWhileOutputsAreCopiedLeavesNoneOfThem(t *testing.T) {
	sheaftest.SkipIfShort(t)
	onBoth(t, func(t *testing.T, env *sheaftest.Env) {
		server := serve(t, env, "")
		id := submit(t, server.Admin(),
			object{"name": "parent", "command": manyFiles(1499), "output_files": copying("o", "batch://o")},
			object{"after": []string{"parent"}, "command": countByAttempt, "input_files": copying("batch://o", "o")})
		sheaftest.Eventually(t, "some outputs are in the store", func() bool { return countObjects(t, env) > 100 })
		server.Stop()
		server.Restart()

		c := server.Admin()
		c.Finish(id, batch.StateSuccess)
		if got, want := c.Log(id, 2), fmt.Sprintf("1500 %d\n", len(c.Job(id, 1).Attempts)); got != want {
			t.Errorf("the child counted %q, want %q", got, want)
		}
	})
}

func countObjects(t *testing.T, env *sheaftest.Env) (count int) {
	err := filepath.WalkDir(filepath.Join(env.DataDir(), "store"), func(_ string, entry os.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			count++
		}
		return nil // files come and go meanwhile
	})
	sheaftest.Must(t, err)
	return count
}

// Parents fail at random, and have their outputs copied even then, while the server is killed at
// random times. Whatever happens, a child must see exactly the files of its parent's last attempt.
func TestEachChildSeesExactlyOneAttemptsFiles(t *testing.T) {
	sheaftest.SkipIfShort(t)
	onBoth(t, func(t *testing.T, env *sheaftest.Env) {
		seed := rand.Uint64()
		t.Logf("the seed is %d", seed)
		random := rand.New(rand.NewPCG(seed, 0))
		const parents, kills = 8, 5
		var jobs []object
		var counts []int
		for i := range parents {
			name, count, failures := fmt.Sprint("parent", i), 1+random.IntN(60), random.IntN(3)
			counts = append(counts, count+1)
			jobs = append(jobs,
				object{
					"name": name, "command": fmt.Sprintf("%s; test $SHEAF_ATTEMPT -gt %d", manyFiles(count), failures),
					"retry": object{"attempts": 100}, "always_copy_output": random.IntN(4) > 0,
					"output_files": copying("o", "batch://"+name),
				},
				object{"after": []string{name}, "command": countByAttempt, "input_files": copying("batch://"+name, "o")})
		}
		server := serve(t, env, "driver: {lease: 1h, retry_backoff: 1ms}")
		id := submit(t, server.Admin(), jobs...)
		for range kills {
			// Counting objects, and not time, puts the kills among the copies on a machine of any speed.
			due := countObjects(t, env) + 1 + random.IntN(100)
			for countObjects(t, env) < due && !sheaftest.Get[batch.Batch](server.Admin(), "/batches/%d", id).Complete {
				time.Sleep(2 * time.Millisecond)
			}
			server.Restart()
		}

		c := server.Admin()
		c.Finish(id, batch.StateSuccess)
		for i, count := range counts {
			parent := int64(2*i + 1)
			if got, want := c.Log(id, parent+1), fmt.Sprintf("%d %d\n", count, len(c.Job(id, parent).Attempts)); got != want {
				t.Errorf("the child of job %d counted %q, want %q", parent, got, want)
			}
		}
	})
}
