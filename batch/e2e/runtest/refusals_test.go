//go:build unix

package runtest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/e2e/sheaftest"
)

// wantRefused submits a job, and requires a 400 that has each of the parts.
func wantRefused(t *testing.T, c *sheaftest.Client, job object, parts ...string) {
	t.Helper()
	body, err := json.Marshal(object{"jobs": []object{job}})
	sheaftest.Must(t, err)
	sheaftest.WantIn(t, string(c.Must(http.StatusBadRequest, "POST", "/batches", string(body)).Body), parts...)
}

func TestItemReachesACommandOnlyThroughAShell(t *testing.T) {
	t.Parallel()
	onDatabase(t, "", func(t *testing.T, env *sheaftest.Env) {
		c := serve(t, env, "").Admin()
		const value = `0.1"; echo $(echo pasted) '`
		array := object{"items": []object{{"lr": value}}}
		wantRefused(t, c, object{"command": []string{"echo", "--lr", "${lr}"}, "array": array},
			"/jobs/0/command/2", "no shell reads", "as one string")

		id := submit(t, c,
			object{"command": `echo --lr "${lr}"`, "array": array},
			object{"command": []string{"env", "A=b", "/bin/sh", "-euc", `echo --lr "${lr}"`}, "array": array},
		)
		c.Finish(id, batch.StateSuccess)
		for _, jobID := range []int64{1, 2} {
			if got, want := c.Log(id, jobID), "--lr "+value+"\n"; got != want {
				t.Errorf("job %d printed %q, want %q", jobID, got, want)
			}
		}
	})
}

func TestJobAtTheLimitsStartsAndOnePastThemIsRefused(t *testing.T) {
	t.Parallel()
	onDatabase(t, "", func(t *testing.T, env *sheaftest.Env) {
		c := serve(t, env, "").Admin()
		withValue := func(size int) object {
			return object{"command": "echo ${#BIG}", "env": object{"BIG": strings.Repeat("x", size)}}
		}
		withArguments := func(count int) object {
			variables := object{}
			for i := range 2000 {
				variables[fmt.Sprint("V", i)] = "x"
			}
			argv := append([]string{"/bin/sh", "-c", "echo $#", "sh"}, slices.Repeat([]string{"x"}, count-4)...)
			return object{"command": argv, "env": variables}
		}
		const longestValue = 128<<10 - 1 - len("BIG=")
		wantRefused(t, c, withValue(140_000), "BIG", "input file")
		wantRefused(t, c, withValue(longestValue+1), "BIG", "input file")
		wantRefused(t, c, withArguments(2001), "sandbox", "input file")

		id := submit(t, c, withValue(longestValue), withArguments(2000))
		c.Finish(id, batch.StateSuccess)
		if got, want := c.Log(id, 1)+c.Log(id, 2), fmt.Sprintf("%d\n1996\n", longestValue); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}
