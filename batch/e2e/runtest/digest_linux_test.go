package runtest

import (
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/e2e/sheaftest"
	"example.com/sheaf/batch/executor/local/image/imagetest"
	"example.com/sheaf/batch/rules/lifecycle"
)

func TestStatusAndTheJobsPageShowTheDigest(t *testing.T) {
	onSQLite(t, func(t *testing.T, env *sheaftest.Env) {
		python := pushPython(t, imagetest.NewRegistry(t))
		env.Vars["DOCKER_CONFIG"] = imagetest.DockerConfig(t)
		server := serve(t, env, "")
		c := server.Admin()
		skipIfCaveat(t, c, lifecycle.NoSandbox, "bubblewrap")
		c.Finish(submit(t, c, object{"image": python.Name, "command": "python --version"}), batch.StateSuccess)

		env.Vars["SHEAF_LISTEN"] = strings.TrimPrefix(server.URL(), "http://")
		sheaftest.WantIn(t, env.MustRun("status", "2", "1"), python.Digest)

		jar, err := cookiejar.New(nil)
		sheaftest.Must(t, err)
		browser := &http.Client{Jar: jar}
		signedIn, err := browser.PostForm(server.URL()+"/ui/signin", url.Values{"token": {env.Token()}})
		sheaftest.Must(t, err)
		sheaftest.Must(t, signedIn.Body.Close())
		reply, err := browser.Get(server.URL() + "/ui/batches/2/jobs/1")
		sheaftest.Must(t, err)
		defer reply.Body.Close()
		page, err := io.ReadAll(reply.Body)
		sheaftest.Must(t, err)
		sheaftest.WantIn(t, string(page), python.Digest)
	})
}
