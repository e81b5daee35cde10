package runtest

import (
	"net/http"
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/e2e/sheaftest"
	"example.com/sheaf/batch/executor/local/image/imagetest"
	"example.com/sheaf/batch/rules/lifecycle"
)

// pushPython stores an image whose python is not the machine's.
func pushPython(t *testing.T, registry *imagetest.Registry) imagetest.Pushed {
	python := imagetest.File{Path: "usr/local/bin/python", Content: "#!/bin/sh\necho Python $VERSION\n", Mode: 0o755}
	return registry.Push("python:2.7", []string{"VERSION=2.7.18"}, append(imagetest.Programs(t, "sh", "bash"), python)...)
}

func TestAJobRunsInTheImageThatItNames(t *testing.T) {
	onBoth(t, func(t *testing.T, env *sheaftest.Env) {
		registry := imagetest.NewRegistry(t)
		python := pushPython(t, registry)
		env.Vars["DOCKER_CONFIG"] = imagetest.DockerConfig(t)
		server := serve(t, env, "callbacks: {allow: [127.0.0.0/8]}")
		c := server.Admin()
		skipIfCaveat(t, c, lifecycle.NoSandbox, "bubblewrap")
		job := object{"image": python.Name, "command": "python --version"}

		_, release := registry.Hold()
		defer release()
		id := submit(t, c, job)
		sheaftest.Eventually(t, "the job waits for its image", func() bool {
			waiting := c.Job(id, 1).WaitingFor
			return waiting != nil && waiting.Reason == batch.WaitingForImage && strings.Contains(waiting.Detail, python.Name)
		})
		release()
		c.Finish(id, batch.StateSuccess)
		sheaftest.WantIn(t, c.Log(id, 1), "Python 2.7.18")
		sheaftest.WantIn(t, c.Text("/batches/%d/jobs/1", id), `"image_digest":"`+python.Digest)

		// The cache outlasts the server and the registry, and serves other users too.
		registry.Stop()
		server.Stop()
		server.Restart()
		ann := c.NewUser("ann")
		id = submit(t, ann, job, object{"image": registry.Host + "/python:3", "command": "python --version"})
		ann.Finish(id, batch.StateFailure)
		sheaftest.WantIn(t, ann.Log(id, 1), "Python 2.7.18")
		wantJob(t, ann.Job(id, 2), batch.Errored, batch.OutcomeError)
	})
}

func TestAServerThatCannotRunImagesRefusesThem(t *testing.T) {
	t.Parallel()
	onDatabase(t, "", func(t *testing.T, env *sheaftest.Env) {
		registry := imagetest.NewRegistry(t)
		job := object{"image": registry.Host + "/python:2.7", "command": "echo ran"}
		body := `{"jobs": [{"image": "` + registry.Host + `/python:2.7", "command": "echo ran"}]}`

		idle := env.Serve()
		stored := sheaftest.Decode[batch.Batch](t, idle.Admin().Must(http.StatusCreated, "POST", "/batches", body)).ID
		idle.Stop()

		env.Vars["PATH"] = t.TempDir() // so that there is no bubblewrap
		server := serve(t, env, "")
		c := server.Admin()
		wantRefused(t, c, job, "/jobs/0/image", "executor.host_images")
		c.Finish(stored, batch.StateFailure)
		sheaftest.WantIn(t, c.Log(stored, 1), "executor.host_images")
		server.Stop()

		c = serve(t, env, `executor: {host_images: ["*"]}`).Admin()
		id := submit(t, c, job)
		c.Finish(id, batch.StateSuccess)
		sheaftest.WantIn(t, c.Text("/batches/%d/jobs/1", id), lifecycle.ImageNotUsed.Notes()[0])
		if registry.Requests() > 0 {
			t.Errorf("the registry had %d requests", registry.Requests())
		}
	})
}
