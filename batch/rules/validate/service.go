package validate

import (
	"fmt"
	"regexp"
	"slices"

	"example.com/sheaf/batch"
)

// A port's name must be one that Kubernetes takes for a container's port.
const maxPortNameLength = 15

var portNamePattern = regexp.MustCompile(`^[a-z][a-z0-9]*(-[a-z0-9]+)*$`)

func checkService(spec *batch.Spec, faults *Faults) {
	service := spec.Service
	if service == nil {
		return
	}
	if spec.Label() == "" {
		faults.Addf("/name", "is required for a service, since its dependents find it by name")
	}
	if spec.Array != nil {
		faults.Addf("/array", "cannot be given for a service; use service.instances")
	}
	if len(spec.OutputFiles) > 0 {
		faults.Addf("/output_files", "cannot be given for a service, which runs until it is stopped")
	}
	if spec.Retry != nil && spec.Retry.MemoryFactor != nil {
		faults.Addf("/retry/memory_factor",
			"cannot be given for a service, whose instances all have one size; replace its spec to give it more")
	}
	checkPorts(service.Ports, faults)
	if service.StartTimeout != "" {
		if _, err := service.StartTimeout.Parse(); err != nil {
			faults.Addf("/service/start_timeout", "%v", err)
		}
	}
	if service.Ready != nil {
		checkProbe(service.Ready, service.Ports, faults)
	}
	if service.Rollout != nil {
		checkRollout(service.Rollout, service.Count(), faults)
	}
}

func checkPorts(ports []string, faults *Faults) {
	for i, port := range ports {
		pointer := fmt.Sprintf("/service/ports/%d", i)
		switch {
		case len(port) > maxPortNameLength || !portNamePattern.MatchString(port):
			faults.Addf(pointer, `must be a name such as "http", of up to %d lower-case letters, digits and '-'; `+
				"the number is chosen for you", maxPortNameLength)
		case slices.Index(ports, port) < i:
			faults.Addf(pointer, "names the port %s twice", port)
		}
	}
}

func checkProbe(probe *batch.Probe, ports []string, faults *Faults) {
	const at = "/service/ready"
	hasCommand := probe.Command != nil
	hasPort := probe.Port != ""
	switch {
	case hasCommand == hasPort, hasCommand && probe.Path != "":
		faults.Addf(at, "must be {port}, {port, path} or {command}")
	case hasCommand:
		var commandFaults Faults
		checkCommand(&batch.Spec{Command: *probe.Command}, &commandFaults)
		faults.Merge(at, &commandFaults)
	case !slices.Contains(ports, probe.Port):
		faults.Addf(at+"/port", "%s is not one of service.ports", batch.Quote(probe.Port))
	case probe.Path != "" && (probe.Path[0] != '/' || !isWebURL("http://host"+probe.Path)):
		faults.Addf(at+"/path", `must be the path of a URL, such as "/healthz"`)
	}
}

func checkRollout(rollout *batch.RolloutSettings, instances int, faults *Faults) {
	const at = "/service/rollout/"
	isQueue := rollout.Strategy == "" || rollout.Strategy == batch.StrategyQueue
	isVariable := rollout.Strategy == batch.StrategyVariableBatch
	switch {
	case !isQueue && !isVariable && rollout.Strategy != batch.StrategyBatch:
		faults.Addf(at+"strategy", "must be queue, batch or variable_batch, not %s", batch.Quote(string(rollout.Strategy)))
	case isVariable != (len(rollout.WaveSizes) > 0):
		faults.Addf(at+"wave_sizes", "and the strategy variable_batch go together")
	case isVariable && rollout.WaveSize != nil:
		faults.Addf(at+"wave_size", "is not used by variable_batch, which has wave_sizes")
	case isQueue && rollout.PauseAfterWave:
		faults.Addf(at+"pause_after_wave", "needs the strategy batch or variable_batch; a queue has no waves")
	}
	checkDurationOrZero(at+"watch", rollout.Watch, faults)
	checkDurationOrZero(at+"pulse_interval", rollout.PulseInterval, faults)
	checkDurationOrZero(at+"min_ready_for", rollout.MinReadyFor, faults)
	for i, ids := range rollout.Ranges {
		if ids.First < 0 || ids.Last < ids.First {
			faults.Addf(fmt.Sprintf("%sranges/%d", at, i), "must have a first of 0 or more, and a last that is not below it")
		}
	}
	if rollout.MinReady >= instances && instances > 0 {
		faults.Addf(at+"min_ready", "must be below the %d instances, or none could ever be stopped", instances)
	}
}

func checkDurationOrZero(pointer string, duration batch.Duration, faults *Faults) {
	if _, err := duration.ParseOr(0); err != nil {
		faults.Addf(pointer, "%v", err)
	}
}
