package validate_test

import (
	"slices"
	"testing"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/validate"
)

func checked(spec batch.Spec) *validate.Faults {
	spec.Command.Shell = "true"
	var faults validate.Faults
	validate.Spec(&spec, &faults)
	return &faults
}

func TestServiceCheck(t *testing.T) {
	type service = batch.Service
	http, probe := []string{"http"}, &batch.Command{Shell: "true"}
	for _, c := range []struct {
		name    string
		service service
		want    []string
	}{
		{"empty", service{}, nil},
		{"whole", service{Instances: new(1000), Ports: []string{"http", "admin-ui2"}, Ready: &batch.Probe{Port: "http", Path: "/up?deep=1"}, StartTimeout: "1m", Keep: true}, nil},
		{"no instances", service{Instances: new(0)}, []string{"/service/instances: at least 1"}},
		{"too many", service{Instances: new(1001)}, []string{"/service/instances: at most 1000"}},
		{"ports", service{Ports: []string{"8080", "http", "HTTP", "http", "a--b", "sixteen-letters0", ""}},
			[]string{"/service/ports/0: chosen for you", "/service/ports/2", "/service/ports/3: twice", "/service/ports/4", "/service/ports/5", "/service/ports/6"}},
		{"start_timeout", service{StartTimeout: "0"}, []string{"/service/start_timeout: positive"}},
		{"a command", service{Ready: &batch.Probe{Command: probe}}, nil},
		{"a blank command", service{Ready: &batch.Probe{Command: &batch.Command{}}}, []string{"/service/ready/command: is required"}},
		{"an empty probe", service{Ready: &batch.Probe{}}, []string{"/service/ready: must be"}},
		{"a path alone", service{Ports: http, Ready: &batch.Probe{Path: "/"}}, []string{"/service/ready: must be"}},
		{"two probes", service{Ports: http, Ready: &batch.Probe{Port: "http", Command: probe}}, []string{"/service/ready: must be"}},
		{"an unknown port", service{Ports: http, Ready: &batch.Probe{Port: "web"}}, []string{"/service/ready/port: not one of"}},
		{"a path that names a host", service{Ports: http, Ready: &batch.Probe{Port: "http", Path: "@host/"}}, []string{"/service/ready/path"}},
		{"a path of two lines", service{Ports: http, Ready: &batch.Probe{Port: "http", Path: "/a\r\nb"}}, []string{"/service/ready/path"}},
	} {
		t.Run(c.name, func(t *testing.T) { wantFaults(t, checked(batch.Spec{Name: "web", Service: &c.service}), c.want...) })
	}
	wantFaults(t, checked(batch.Spec{Service: &service{}, Array: &batch.Array{Count: new(int64(2))}, OutputFiles: []batch.FileCopy{{From: "a", To: "batch://a"}},
		Retry: &batch.Retry{MemoryFactor: new(2.0)}}), "/name: is required", "/array: service.instances", "/output_files", "/retry/memory_factor")
}

func TestRolloutSettingsCheck(t *testing.T) {
	type settings = batch.RolloutSettings
	const at = "/service/rollout/"
	for _, c := range []struct {
		name     string
		settings settings
		want     []string
	}{
		{"defaults", settings{}, nil},
		{"at the bounds", settings{Strategy: batch.StrategyVariableBatch, WaveSizes: []int{1, 2}, PauseAfterWave: true, Watch: "0", MinReady: 3,
			MaxInstanceFailures: batch.Unlimited, MaxFailedInstances: batch.Unlimited, Ranges: []batch.InstanceRange{{}}}, nil},
		{"past the bounds", settings{WaveSize: new(0), MaxInstanceFailures: -2, MaxFailedInstances: -2, MinReady: -1},
			[]string{at + "wave_size", at + "max_instance_failures", at + "max_failed_instances", at + "min_ready"}},
		{"an unknown strategy", settings{Strategy: "canary"}, []string{at + "strategy: queue, batch or variable_batch"}},
		{"sizes without their strategy", settings{WaveSizes: []int{1}}, []string{at + "wave_sizes"}},
		{"the strategy without sizes", settings{Strategy: batch.StrategyVariableBatch}, []string{at + "wave_sizes"}},
		{"an empty wave", settings{Strategy: batch.StrategyVariableBatch, WaveSizes: []int{1, 0}}, []string{at + "wave_sizes/1"}},
		{"both sizes", settings{Strategy: batch.StrategyVariableBatch, WaveSizes: []int{1}, WaveSize: new(1)}, []string{at + "wave_size: not used"}},
		{"a queue that pauses", settings{PauseAfterWave: true}, []string{at + "pause_after_wave: no waves"}},
		{"times", settings{Watch: "-1s", PulseInterval: "often", MinReadyFor: "1x"}, []string{at + "watch", at + "pulse_interval", at + "min_ready_for"}},
		{"ranges", settings{Ranges: []batch.InstanceRange{{First: -1}, {First: 2, Last: 1}}}, []string{at + "ranges/0", at + "ranges/1"}},
		{"too many ranges", settings{Ranges: slices.Repeat([]batch.InstanceRange{{}}, 1001)}, []string{at + "ranges: 1000"}},
		{"none may stop", settings{MinReady: 4}, []string{at + "min_ready: below the 4"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			wantFaults(t, checked(batch.Spec{Name: "web", Service: &batch.Service{Instances: new(4), Rollout: &c.settings}}), c.want...)
		})
	}
}
