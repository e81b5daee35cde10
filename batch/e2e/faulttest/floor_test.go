package faulttest

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/e2e/sheaftest"
	"example.com/sheaf/specstore/diskspace"
)

var floorDiskMi = flag.Int("floor-disk", 40, "the size in MiB of the disk on which the floor of free space is tested")

// lastingDisk is a small file system in a private namespace, which outlasts the servers that use it.
type lastingDisk struct {
	t   *testing.T
	env *sheaftest.Env
	// enter is the prefix of a command that sees the disk, and outside is the test's own path to it.
	enter   []string
	outside string
}

// newLastingDisk mounts the disk as the folder that a variable such as SHEAF_DATA_DIR names.
func newLastingDisk(t *testing.T, variable string, mebibytes int) *lastingDisk {
	dir := t.TempDir()
	prefix := onSmallDisk(t, dir, fmt.Sprint(mebibytes, "m"))
	env := sheaftest.NewEnv(t)
	env.Vars[variable] = dir
	env.Vars["SHEAF_ADMIN_TOKEN"] = "the-token-of-the-floor-tests"
	holder := env.Spawn(slices.Concat(prefix, []string{"sh", "-c", "echo mounted; exec sleep 3600"})...)
	sheaftest.Eventually(t, "the disk to be mounted", func() bool { return holder.Stdout() != "" })
	enter := []string{"nsenter", "--target", fmt.Sprint(holder.PID()), "--mount", "--wd"}
	if slices.Contains(prefix, "-Urm") {
		enter = append(enter, "--user", "--preserve-credentials")
	}
	return &lastingDisk{t: t, env: env, enter: enter, outside: fmt.Sprintf("/proc/%d/root%s", holder.PID(), dir)}
}

func (d *lastingDisk) command(args ...string) []string {
	return slices.Concat(d.enter, []string{"sheaf"}, args)
}

func (d *lastingDisk) serve(flags ...string) *sheaftest.Server {
	server := d.env.Launch(d.command(append([]string{"serve"}, flags...)...)...).Await()
	server.StopAtEnd()
	return server
}

func (d *lastingDisk) admin(args ...string) string {
	d.t.Helper()
	return d.env.MustExec(d.command(append([]string{"admin"}, args...)...)...)
}

func (d *lastingDisk) space() diskspace.Space {
	space, err := diskspace.Measure(d.outside, 0)
	sheaftest.Must(d.t, err)
	return space
}

// leave does what another program might: it adds to a file until so many bytes are free.
func (d *lastingDisk) leave(free int64) {
	file, err := os.OpenFile(filepath.Join(d.outside, "ballast"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	sheaftest.Must(d.t, err)
	defer file.Close()
	if _, err := file.Write(make([]byte, d.space().Free-free)); !errors.Is(err, syscall.ENOSPC) {
		sheaftest.Must(d.t, err)
	}
}

func (d *lastingDisk) removeBallast() {
	sheaftest.Must(d.t, os.Remove(filepath.Join(d.outside, "ballast")))
}

// wantControl cancels and deletes a batch, drains the queue and opens it, and signs in to the dashboard.
func wantControl(t *testing.T, server *sheaftest.Server, c *sheaftest.Client, batchID int64) {
	t.Helper()
	c.Must(http.StatusOK, "POST", fmt.Sprintf("/batches/%d/cancel", batchID), "")
	c.Must(http.StatusNoContent, "DELETE", fmt.Sprintf("/batches/%d", batchID), "")
	c.Must(http.StatusOK, "PUT", "/queue", `{"drained": true}`)
	c.Must(http.StatusOK, "PUT", "/queue", `{"drained": false}`)
	browser := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	reply, err := browser.PostForm(server.URL()+"/ui/signin", map[string][]string{"token": {c.Token}})
	sheaftest.Must(t, err)
	defer reply.Body.Close()
	if len(reply.Cookies()) == 0 {
		t.Errorf("signing in got %s and no cookie", reply.Status)
	}
}

// arrayOfRows is an array whose elements each take a row, and so room on the disk.
func arrayOfRows(n int) string { return `{"items": [{}` + strings.Repeat(",{}", n-1) + `]}` }

var floorTestJobs = `{"jobs": [{"command": "true", "array": ` + arrayOfRows(500) + `}]}`

func TestOverwritingOneFileStopsShortOfTheFloor(t *testing.T) {
	t.Parallel()
	disk := newLastingDisk(t, "SHEAF_DATA_DIR", *floorDiskMi)
	server := disk.serve("--executor", "none")
	admin := server.Admin()
	ann := admin.NewUser("ann")
	first, second := ann.Submit(floorTestJobs), ann.Submit(floorTestJobs)
	const file = "/projects/default/files/data"
	content := strings.Repeat("x", *floorDiskMi<<20/40)
	accepted := 0
	for range 100 {
		reply, err := ann.Do("PUT", file, strings.NewReader(content), "Expect", "100-continue")
		if err == nil && reply.Status == http.StatusOK {
			accepted++
		} else if err == nil && reply.Code() != "disk_full" {
			t.Fatalf("got %v, want disk_full", reply)
		}
	}
	space := disk.space()
	t.Logf("%d of 100 uploads were accepted, which left %d bytes free, with a floor of %d", accepted, space.Free, space.Floor)
	if accepted < 25 || accepted > 40 || space.Room() == 0 {
		t.Fatalf("%d uploads were accepted, and left %+v", accepted, space)
	}
	disk.env.Vars["SHEAF_URL"], disk.env.Vars["SHEAF_TOKEN"] = server.URL(), ann.Token
	large := disk.env.Write("large", strings.Repeat(content, 20))
	refused := disk.env.Run("files", "put", fmt.Sprint(second), "large", large)
	sheaftest.WantIn(t, refused.Stderr, "no room", "sheaf admin purge")

	wantControl(t, server, admin, first)
	server.Restart()
	wantControl(t, server, admin, second)
	admin.Submit(floorTestJobs)
	sheaftest.WantIn(t, admin.Text("/metrics"), `sheaf_disk_free_bytes{folder="store"}`, `sheaf_disk_floor_bytes{folder="database"}`)

	sheaftest.WantIn(t, disk.admin("purge", "--dry-run"), "Would purge", "would spoil the database backups taken from")
	if free := disk.space().Free; free > space.Size/4 {
		t.Errorf("a dry run left %d bytes free", free)
	}
	sheaftest.WantIn(t, disk.admin("purge"), "Purged", "spoils the database backups taken from", "Shrank")
	if free := disk.space().Free; free < space.Size*3/4 {
		t.Errorf("the purge left only %d bytes free", free)
	}
	if ann.Text(file) != content {
		t.Error("the file's last version is not whole")
	}
	ann.Must(http.StatusOK, "PUT", file, content)
	disk.admin("check")
}

func TestUploadsAndSubmissionsTogetherLeaveTheFloor(t *testing.T) {
	t.Parallel()
	disk := newLastingDisk(t, "SHEAF_DATA_DIR", 40)
	server := disk.serve("--executor", "none")
	c := server.Admin()
	content := make([]byte, 3<<20)
	var uploads sync.WaitGroup
	for i := range 20 {
		uploads.Go(func() {
			// The reader hides the length. A refusal may show as a broken connection.
			_, _ = c.Do("PUT", fmt.Sprint("/projects/default/files/", i), io.MultiReader(bytes.NewReader(content)))
		})
	}
	uploads.Wait()
	stored := len(sheaftest.Get[batch.FilePage](c, "/projects/default/files").Files)
	if space := disk.space(); stored == 0 || space.Room() == 0 {
		t.Errorf("%d uploads were accepted, and left %+v", stored, space)
	}
	c.Must(http.StatusInsufficientStorage, "POST", "/batches", `{"jobs": [{"command": "true", "array": `+arrayOfRows(1_000_000)+`}]}`)

	disk.leave(disk.space().Floor - 1<<20)
	c.Must(http.StatusInsufficientStorage, "POST", "/batches", `{}`)
	c.Must(http.StatusInsufficientStorage, "POST", "/users/admin/tokens", "")
	c.Must(http.StatusInsufficientStorage, "PUT", "/projects/default/files/empty", "")
	c.Must(http.StatusOK, "GET", "/readyz", "")
}

func TestControlOutlastsADiskThatAnotherProgramFills(t *testing.T) {
	t.Parallel()
	disk := newLastingDisk(t, "SHEAF_DATA_DIR", 40)
	server := disk.serve()
	c := server.Admin()
	reserve := func() int64 {
		info, err := os.Stat(filepath.Join(disk.outside, "sheaf.db.reserve"))
		sheaftest.Must(t, err)
		return info.Size()
	}
	whole := reserve()
	var ids []int64
	for range 4 {
		ids = append(ids, c.Submit(`{"max_running": 1, "jobs": [{"command": "sleep 600", "array": `+arrayOfRows(500)+`}]}`))
	}
	c.Must(http.StatusOK, "PUT", fmt.Sprintf("/batches/%d/files/data", ids[3]), strings.Repeat("x", 8<<20))

	disk.leave(0)
	wantControl(t, server, c, ids[0])
	// A clean stop removes SQLite's write-ahead log, whose space is then taken too.
	server.Stop()
	disk.leave(0)
	server.Restart()
	disk.leave(0)
	wantControl(t, server, c, ids[1])
	server.Kill()
	disk.leave(0)
	server.Restart()
	disk.leave(0)
	wantControl(t, server, c, ids[2])
	if reserve() == whole {
		t.Error("the reserve was not needed, so this shows nothing")
	}
	c.Must(http.StatusInsufficientStorage, "POST", "/batches", `{}`)

	wantControl(t, server, c, ids[3])
	disk.leave(0)
	disk.admin("purge")
	sheaftest.Eventually(t, "the reserve to be whole again", func() bool { return reserve() == whole })
	c.Finish(c.Submit(`{"jobs": [{"command": "echo again"}]}`), batch.StateSuccess)
	disk.admin("check")
}

func TestHousekeepingLeavesTheEndOfTheReserve(t *testing.T) {
	t.Parallel()
	disk := newLastingDisk(t, "SHEAF_DATA_DIR", 30)
	server := disk.serve("--executor", "none")
	c := server.Admin()
	large := c.Submit(fmt.Sprintf(`{"jobs": [{"command": "true", "array": %s, "attributes": {"a": %q}}]}`, arrayOfRows(2000), strings.Repeat("x", 900)))
	small := c.Submit(floorTestJobs)
	server.Stop()
	disk.leave(0)
	server.Restart()
	disk.leave(0)
	c.Must(http.StatusOK, "POST", fmt.Sprintf("/batches/%d/cancel", large), "")
	sheaftest.Eventually(t, "the cancel to run out of room", func() bool { return strings.Contains(server.Stderr(), "housekeeping failed") })
	disk.leave(0)
	wantControl(t, server, c, small)
	disk.removeBallast()
	c.Finish(large, batch.StateCancelled)
}

func TestJobsWaitOutTheFloorWithoutUsingTheirAttempts(t *testing.T) {
	t.Parallel()
	disk := newLastingDisk(t, "SHEAF_STORE", 8)
	disk.env.Vars[sheaftest.RetryLimitVariable] = "100ms"
	disk.env.Vars["SHEAF_CONFIG"] = disk.env.Write("sheaf.yaml", "driver: {retry_backoff: 10ms}")
	server := disk.serve()
	c := server.Admin()
	wait, open := sheaftest.NewGate(t)
	const job = `{"command": %q, "resources": {"cpu": 0.1}, "retry": {"attempts": 1}}`
	id := c.Submit(fmt.Sprintf(`{"jobs": [`+job+`,`+job+`,`+job+`, {"command": "true", "parent_ids": [3]}]}`,
		wait+"; echo whole", wait+"; echo kept > result", wait))
	sheaftest.Eventually(t, "the jobs to run", func() bool {
		return sheaftest.Get[batch.Batch](c, "/batches/%d", id).Counts.Running == 3
	})

	disk.leave(disk.space().Floor / 2)
	sheaftest.Eventually(t, "the server to notice", func() bool { return strings.Contains(server.Stderr(), "at its floor") })
	open()
	sheaftest.Eventually(t, "the output to be given up, the logs to wait and the last job to be held back", func() bool {
		waits := func(jobID int64, why string) bool {
			waiting := c.Job(id, jobID).WaitingFor
			return waiting != nil && strings.Contains(waiting.Detail, why)
		}
		// The second job's log says why its output was given up.
		return waits(1, "its log waits") && waits(2, "its log waits") && waits(1, "floor") && waits(4, "floor")
	})
	sheaftest.WantIn(t, server.Stderr(), "store.path=", "store.free=", "store.floor=")
	if kept, _ := filepath.Glob(filepath.Join(disk.env.DataDir(), "work", "unstored", "*")); len(kept) > 0 {
		t.Errorf("the refused output still takes space in %v", kept)
	}

	disk.removeBallast()
	c.Finish(id, batch.StateSuccess)
	if log, output := c.Log(id, 1), c.Text("/batches/%d/files/jobs/2/result", id); log != "whole\n" || output != "kept\n" {
		t.Errorf("got the log %q and the output %q", log, output)
	}
	if attempts := c.Job(id, 2).Attempts; len(attempts) != 2 || attempts[0].Outcome != batch.OutcomeLost {
		t.Errorf("got the attempts %+v, want a lost one and a success", attempts)
	}
}
