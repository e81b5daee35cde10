package client_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/client"
	"example.com/sheaf/batch/e2e/sheaftest"
	"example.com/sheaf/batch/rules/decode"
	"example.com/sheaf/batch/rules/validate"
)

func TestTheBuildersSetEveryField(t *testing.T) {
	rollout := client.NewRollout().Batch(2).StartPaused().Watch(0).MaxInstanceFailures(1).MaxFailedInstances(batch.Unlimited).
		RollbackOnFailure(false).Range(0, 1).PulseInterval(time.Minute).InPlace().Supersede()
	for want, built := range map[string]*client.JobBuilder{
		`{"name": "j", "command": "x", "image": "i", "env": {"A": "b"}, "attributes": {"k": "v"}, "after_each": ["p"], "parent_ids": [1], "always_run": true,
		"array": {"count": 2}, "priority": 3, "timeout": "1h0m0s", "secrets": ["s"], "service_account": "sa", "placement": {"tier": "t"},
		"resources": {"storage": "1Gi", "gpu": 1, "pool": "p", "preemptible": false},
		"retry": {"attempts": 3, "on_exit_codes": [75], "on_timeout": true, "memory_factor": 2, "max_memory": "9Gi"}}`: client.NewJob("j").Shell("x").Image("i").Env("A", "b").
			Attribute("k", "v").AfterEach("p").AfterIDs(1).AlwaysRun().Count(2).Priority(3).Timeout(time.Hour).Secret("s").ServiceAccount("sa").
			Placement(batch.Placement{Tier: "t"}).Storage("1Gi").GPU(1).Pool("p").Preemptible(false).Retry(3, 75).RetryOnTimeout().GrowMemory(2, "9Gi"),
		`{"name": "s", "command": "true", "service": {"ports": ["db"], "ready": {"port": "db"}, "start_timeout": "1s"}}`: job("s").
			Service(client.NewService().Ports("db").ReadyTCP("db").StartTimeout(time.Second)),
		`{"name": "s", "command": "true", "service": {"ready": {"command": "ok"}, "rollout": {"strategy": "batch", "wave_size": 2, "start_paused": true,
		"watch": "0s", "max_instance_failures": 1, "max_failed_instances": -1, "rollback_on_failure": false, "ranges": [{"first": 0, "last": 1}],
		"pulse_interval": "1m0s", "in_place": true, "supersede": true}}}`: job("s").Service(client.NewService().ReadyShell("ok").Rollout(rollout)),
	} {
		spec, faults := built.Spec(), new(validate.Faults)
		equal(t, "spec", string(got(json.Marshal(spec))(t)), string(got(json.Marshal(got(decode.Spec([]byte(want)))(t)))(t)))
		new(validate.Checker).Check(&spec, faults)
		must(t, faults.Err())
	}
	s := client.NewBatch("n").Key("k").Project("p").Attribute("a", "b").Priority(1).MaxRunning(2).CancelAfterNFailures(3).Callback("c").Reason("r").Submission()
	equal(t, "batch", s.Key+string(got(json.Marshal(s.Settings))(t)),
		`k{"name":"n","project":"p","attributes":{"a":"b"},"priority":1,"max_running":2,"cancel_after_n_failures":3,"callback":"c","reason":"r"}`)
}

func TestABuilderCanBeChangedAfterItWasAdded(t *testing.T) {
	j := job("j").Attribute("k", "first").Retry(1).Items(nil)
	b := client.NewBatch("").Add(j)
	want := string(got(json.Marshal(j.Spec()))(t))
	b.Add(j.Attribute("k", "second").Retry(2).Items(nil))
	equal(t, "the first spec", string(got(json.Marshal(all(t, b.Submission().Jobs)[0].Spec))(t)), want)
}

// The examples that need a server have no Output comment, so they are run here.
func TestExamplesAgainstAServer(t *testing.T) {
	env := sheaftest.NewEnv(t)
	t.Setenv("SHEAF_URL", env.Launch("sheaf", "serve").Await().URL())
	t.Setenv("SHEAF_TOKEN", env.Token())
	printed, stdout := got(os.Create(filepath.Join(t.TempDir(), "stdout")))(t), os.Stdout
	defer printed.Close()
	os.Stdout = printed
	for _, example := range []func(){Example, ExampleClient_Submit, ExampleError, ExampleClient_Jobs, ExampleClient_Replace} {
		example()
	}
	os.Stdout = stdout
	equal(t, "output", strings.Split(string(got(os.ReadFile(printed.Name()))(t)), "\n"), []string{"success", "0 1 4 9", "3 jobs", "invalid 1 /resources/memory",
		"1 square", "2 square", "3 square", "4 square", "5 gather", `{"name":"typo","command":"echo hello"}`, ""})
}
