package validate_test

import (
	"strings"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/validate"
)

func TestSpecCheck(t *testing.T) {
	type spec = batch.Spec
	items := batch.Items{[]byte("{}")}
	for _, c := range []struct {
		name string
		spec spec
		want []string
	}{
		{"only a command", spec{}, nil},
		{"at the bounds", spec{Priority: -100, Port: new(65535), JobID: new(int64(batch.MaxJobID)), Timeout: "2h", Image: "gcr.io/a/b@sha256:00",
			Retry: &batch.Retry{Attempts: new(100), OnExitCodes: []int{1, 255}, MemoryFactor: new(1.0), MaxMemory: "4Gi"}}, nil},
		{"past the bounds", spec{Priority: 101, Port: new(0), JobID: new(int64(0)), Resources: batch.Resources{GPU: -1}},
			[]string{"/resources/gpu: at least 0", "/priority: at most 100, not 101", "/port: at least 1", "/job_id: at least 1, not 0"}},
		{"retry", spec{Retry: &batch.Retry{Attempts: new(0), OnExitCodes: []int{1, 256}, MemoryFactor: new(0.5), MaxMemory: "4"}},
			[]string{"/retry/attempts", "/retry/on_exit_codes/1", "/retry/memory_factor", "/retry/max_memory: no unit"}},
		{"a blank script", spec{Command: batch.Command{Shell: " \n"}}, []string{"/command: is required"}},
		{"an empty argv", spec{Command: batch.Command{Argv: []string{}}}, []string{"/command: is required"}},
		{"no program", spec{Command: batch.Command{Argv: []string{"", "x"}}}, []string{"/command/0"}},
		{"an empty argument", spec{Command: batch.Command{Argv: []string{"echo", ""}}}, nil},
		{"NUL in an argument", spec{Command: batch.Command{Argv: []string{"echo", "\x00"}}}, []string{"/command: NUL"}},
		{"a space in the image", spec{Image: "ubuntu 24"}, []string{"/image: without spaces"}},
		{"a long image", spec{Image: strings.Repeat("a", 513)}, []string{"/image: 512 characters"}},
		{"one name twice", spec{Name: "a", Attributes: map[string]string{"name": "a"}}, nil},
		{"labels", spec{Name: "a", Attributes: map[string]string{"name": "b", "": "x"}}, []string{"/attributes/name: one label", "/attributes/: needs a name"}},
		{"env", spec{Env: batch.Env{{Name: "OK"}, {}, {Name: "A=B"}, {Name: "C", Value: "\x00"}}}, []string{"/env/1: needs a name", "/env/2: '='", "/env/3: NUL"}},
		{"count and items", spec{Array: &batch.Array{Count: new(int64(1)), Items: items}}, []string{"/array: both"}},
		{"neither", spec{Array: &batch.Array{}}, []string{"/array: needs count or items"}},
		{"no items", spec{Array: &batch.Array{Items: batch.Items{}}}, []string{"/array/items: is empty"}},
		{"count 0", spec{Array: &batch.Array{Count: new(int64(0))}}, []string{"/array/count: at least 1"}},
		{"after_each on a single job", spec{AfterEach: []string{"a"}}, []string{`/after_each: uses "after"`}},
		{"timeout", spec{Timeout: "0"}, []string{"/timeout: positive"}},
		{"files", spec{InputFiles: []batch.FileCopy{{From: "gs://bucket/a", To: "a"}, {From: "a", To: "gs://bucket/a"}}, OutputFiles: []batch.FileCopy{{From: "a"}}},
			[]string{"/input_files/1/from: gs://", "/input_files/1/to: scratch", "/output_files/0/to: is required"}},
		{"an array's paths wait for their values", spec{Array: &batch.Array{Items: items}, InputFiles: []batch.FileCopy{{From: "${URL}", To: "/etc"}}},
			[]string{"/input_files/0/to"}},
		{"names of secrets", spec{Secrets: []batch.Secret{{Name: "db.v2"}, {Name: "DB"}}, ServiceAccount: "-x"}, []string{"/secrets/1/name", "/service_account"}},
		{"mounts", spec{Secrets: []batch.Secret{{Name: "a", MountPath: "x"}, {Name: "b", MountPath: "/x/../io/y"}, {Name: "c", MountPath: "/gsa-key"},
			{Name: "d", MountPath: "/iota"}, {Name: "e"}, {Name: "f", MountPath: "/secrets/e/"}, {Name: "g", MountPath: "/"}}},
			[]string{"/secrets/0/mount_path: absolute", "/secrets/1/mount_path: cannot be in", "/secrets/2/mount_path: cannot be in", "/secrets/5: already mounted", "/secrets/6/mount_path"}},
		{"Hail's fields", spec{MountDockerSocket: true, PVCSize: "1Gi", Resources: batch.Resources{Storage: "1Gi"}}, []string{"/mount_docker_socket: refused", "/pvc_size: give one"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			if c.spec.Command.Shell == "" && c.spec.Command.Argv == nil {
				c.spec.Command.Shell = "true"
			}
			var faults validate.Faults
			validate.Spec(&c.spec, &faults)
			wantFaults(t, &faults, c.want...)
		})
	}
}

func TestFieldsOfOtherBodies(t *testing.T) {
	padded := batch.Duration(strings.Repeat("1s", 40_000))
	for _, c := range []struct {
		body any
		want []string
	}{
		{&batch.Settings{Callback: "https://example.org/x", NJobs: new(int64(0))}, nil},
		{&batch.Settings{Priority: -101, MaxRunning: new(int64(0)), Callback: "file:///x", NJobs: new(int64(-1))}, []string{"/priority", "/max_running", "/callback", "/n_jobs"}},
		{&batch.UpdateRequest{}, []string{"/n_jobs: is required"}},
		{&batch.NewUser{Name: "ann@example.org", Projects: []string{"ok", "a/b"}, CredentialsSecret: "X"}, []string{"/projects/1", "/credentials_secret"}},
		{&batch.NewProject{Name: strings.Repeat("a", 101), Retention: "never"}, []string{"/name", "/retention"}},
		{&batch.ProjectChange{Retention: new(batch.Duration(""))}, nil},
		// It would be too long for its column.
		{&batch.NewProject{Name: "a", Retention: padded}, []string{"/retention: at most 100"}},
		{&batch.ProjectChange{Retention: &padded}, []string{"/retention: at most 100"}},
	} {
		var faults validate.Faults
		validate.Tags(c.body, &faults)
		wantFaults(t, &faults, c.want...)
	}
}
