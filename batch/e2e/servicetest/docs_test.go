//go:build unix

package servicetest

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/e2e/sheaftest"
)

func manual(t *testing.T) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(sheaftest.Root(t), "docs", "services.md"))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestTheManualsSessionRuns(t *testing.T) {
	sheaftest.Require(t, "python3")
	h := onSQLite(t)
	_, script, _ := strings.Cut(manual(t), "```sh\n")
	script, _, _ = strings.Cut(script, "```")
	h.env.Vars["SHEAF_LISTEN"] = strings.TrimPrefix(h.server.URL(), "http://")
	h.env.MustExec("cp", "-R", filepath.Join(sheaftest.Root(t), "examples"), ".")
	wantInOrder(t, h.env.Shell(script), "success", "hello from instance 0\nhello from instance 1\nhello from instance 2\n", "rolled_forward (3 done")
	h.Finish(2, batch.StateCancelled)
}

func TestTheManualHasEveryField(t *testing.T) {
	for _, kind := range []reflect.Type{reflect.TypeFor[batch.Service](), reflect.TypeFor[batch.RolloutSettings]()} {
		for field := range kind.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			wantInOrder(t, manual(t), "`"+name+"`")
		}
	}
}
