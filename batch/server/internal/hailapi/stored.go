package hailapi

import (
	"cmp"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"example.com/sheaf/batch"
)

// A Hail job is stored as a native spec, with annotations for what only Hail reads back. They are
// stored, so none can be renamed; and anyone can write them, so none may grant anything.
const (
	// noteRequest marks the job as Hail's. It holds the cpu, memory and storage that were asked for, between commas.
	noteRequest = batch.HailAnnotation
	notePrefix  = "hail."
	// noteRegions holds the regions, between spaces.
	noteRegions = notePrefix + "regions"
	// noteGrouped is there if the job is in a group, whose id is not known when the spec is written.
	noteGrouped = notePrefix + "grouped"
)

// appendStored appends the job's native JSON, which has neither its id nor its parents.
func (t *translator) appendStored(text []byte) []byte {
	s, spec := &t.sent, &t.job.Spec
	member := func(key string, value []byte) {
		if len(value) > len("[]") {
			text = append(append(text, key...), value...)
		}
	}
	member(`{"command":`, s.command)
	member(`,"image":`, s.image)
	member(`,"attributes":`, s.attributes)
	member(`,"env":`, s.env)
	member(`,"input_files":`, s.inputs)
	member(`,"output_files":`, s.outputs)
	spec.AlwaysCopyOutput = s.alwaysCopyOutput && len(spec.OutputFiles) > 0
	if spec.AlwaysCopyOutput {
		text = append(text, `,"always_copy_output":true`...)
	}
	if spec.AlwaysRun {
		text = append(text, `,"always_run":true`...)
	}
	if spec.Timeout != "" {
		text = append(append(text, `,"timeout":`...), spec.Timeout...)
	}
	if s.maxAttempts != defaultMaxAttempts {
		text = append(strconv.AppendInt(append(text, `,"retry":{"attempts_when_lost":`...), s.maxAttempts, 10), '}')
	}
	if spec.Port != nil {
		text = strconv.AppendInt(append(text, `,"port":`...), int64(*spec.Port), 10)
	}
	if spec.Secrets != nil {
		member(`,"secrets":`, encode(spec.Secrets))
	}
	if spec.ServiceAccount != "" {
		member(`,"service_account":`, encode(spec.ServiceAccount))
	}
	member(`,"resources":`, s.sized.resourcesJSON)
	text = append(append(text, `,"annotations":{"`+noteRequest+`":`...), s.sized.requestJSON...)
	if s.group.ID != 0 {
		text = append(text, `,"`+noteGrouped+`":""`...)
	}
	for _, note := range s.notes {
		// The parser has checked that the value is UTF-8.
		text, _ = jsontext.AppendQuote(append(append(append(text, `,"`...), note.Name...), `":`...), note.Value)
	}
	return append(text, "}}"...)
}

// encode is for plain data, which cannot fail.
func encode(value any) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return text
}

func regionsOf(spec *batch.Spec) []string { return strings.Fields(spec.Annotations[noteRegions]) }

type object = map[string]any

// hailSpec shows any job, also a native one, as Hail shows the spec that it stores.
func (c Config) hailSpec(job batch.Job, spec *batch.Spec) object {
	command := spec.Command.Argv
	if command == nil {
		// Hail has only lists. This is the nearest one to how a script runs.
		command = []string{"bash", "-euo", "pipefail", "-c", spec.Command.Shell}
	}
	shown := object{
		"job_id": job.JobID, "job_group_id": job.GroupID, "always_run": job.AlwaysRun, "always_copy_output": spec.AlwaysCopyOutput,
		"process":   object{"type": "docker", "command": command, "image": job.Granted.Image},
		"resources": hailResources(spec, job.Granted.Shape),
		"env":       append(batch.Env{}, spec.Env...), "n_max_attempts": defaultMaxAttempts, "network": "public", "regions": c.Regions,
	}
	set := func(key string, value any, given bool) {
		if given {
			shown[key] = value
		}
	}
	regions := regionsOf(spec)
	timeout, err := spec.Timeout.Parse()
	set("regions", regions, len(regions) > 0)
	set("timeout", timeout.Seconds(), err == nil)
	set("input_files", spec.InputFiles, len(spec.InputFiles) > 0)
	set("output_files", spec.OutputFiles, len(spec.OutputFiles) > 0)
	set("port", spec.Port, spec.Port != nil)
	set("service_account", object{"namespace": "default", "name": spec.ServiceAccount}, spec.ServiceAccount != "")
	for _, key := range []string{"user_code", "requester_pays_project"} {
		value, given := spec.Annotations[notePrefix+key]
		set(key, value, given)
	}
	if spec.Retry != nil {
		attempts := cmp.Or(spec.Retry.AttemptsWhenLost, spec.Retry.Attempts)
		set("n_max_attempts", attempts, attempts != nil)
	}
	secrets := []object{}
	for _, secret := range job.Granted.Secrets {
		secrets = append(secrets, object{"namespace": "default", "name": secret.Name, "mount_path": secret.MountPath})
	}
	shown["secrets"] = secrets
	return shown
}

func hailResources(spec *batch.Spec, shape batch.Shape) object {
	asked := strings.Split(spec.Annotations[noteRequest], ",")
	if r := spec.Resources; len(asked) != 3 {
		asked = []string{string(r.CPU), string(r.Memory), string(cmp.Or(r.Storage, spec.PVCSize))}
	}
	return object{
		"req_cpu": cmp.Or(asked[0], defaultCPU), "req_memory": cmp.Or(asked[1], defaultMemory), "req_storage": cmp.Or(asked[2], defaultStorage),
		"cores_mcpu": shape.CoresMcpu, "memory_bytes": shape.MemoryBytes, "storage_gib": divideUp(shape.StorageBytes, gib), "preemptible": shape.Preemptible,
	}
}
