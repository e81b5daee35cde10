package batch

import (
	"bytes"
	"encoding/json"
	"path"
	"slices"
	"strconv"
)

// Spec describes a job, or an array of jobs. Only Command is required. docs/job-spec.md explains
// each field. The server checks it in rules/validate/spec.go.
type Spec struct {
	Name       string            `json:"name,omitempty" validate:"-"`
	Command    Command           `json:"command" validate:"-"`
	Image      string            `json:"image,omitempty" validate:"omitempty,max=512,image"`
	Attributes map[string]string `json:"attributes,omitempty" validate:"-"`
	// Annotations are kept with the spec for the caller's own use, and cannot be searched.
	Annotations map[string]string `json:"annotations,omitempty" validate:"-"`
	Env         Env               `json:"env,omitempty" validate:"-"`

	JobID     *int64    `json:"job_id,omitempty" validate:"-"`
	ParentIDs []IDRange `json:"parent_ids,omitempty" validate:"-"`
	After     []string  `json:"after,omitempty" validate:"-"`
	AfterEach []string  `json:"after_each,omitempty" validate:"-"`
	Array     *Array    `json:"array,omitempty"`
	AlwaysRun bool      `json:"always_run,omitempty" validate:"-"`

	Resources Resources `json:"resources,omitzero"`
	Priority  int       `json:"priority,omitempty" validate:"min=-100,max=100"`
	Timeout   Duration  `json:"timeout,omitempty" validate:"-"`
	Retry     *Retry    `json:"retry,omitempty"`

	InputFiles  []FileCopy `json:"input_files,omitempty" validate:"-"`
	OutputFiles []FileCopy `json:"output_files,omitzero" validate:"-"`
	// AlwaysCopyOutput copies the output files after a command that failed, too.
	AlwaysCopyOutput bool `json:"always_copy_output,omitempty" validate:"-"`
	// RequesterPaysProject is the Google Cloud project that is billed for the copies to and from gs://.
	RequesterPaysProject string   `json:"requester_pays_project,omitempty" validate:"-"`
	Secrets              []Secret `json:"secrets,omitempty" validate:"dive"`
	ServiceAccount       string   `json:"service_account,omitempty" validate:"omitempty,dns_name"`

	Service   *Service   `json:"service,omitempty"`
	Placement *Placement `json:"placement,omitempty"`

	Port              *int     `json:"port,omitempty" validate:"omitnil,min=1,max=65535"`
	PVCSize           Quantity `json:"pvc_size,omitempty" validate:"-"`
	MountDockerSocket bool     `json:"mount_docker_socket,omitempty" validate:"-"`
}

// Label is the job's name, whether it was given as Name or as the attribute "name".
func (s *Spec) Label() string {
	if s.Name != "" {
		return s.Name
	}
	return s.Attributes["name"]
}

// Command is an argv, or a script. Its JSON form is a list or a string.
type Command struct {
	Argv  []string
	Shell string
}

// MarshalJSON writes the form that is set.
func (c Command) MarshalJSON() ([]byte, error) {
	if c.Argv != nil {
		return json.Marshal(c.Argv)
	}
	return json.Marshal(c.Shell)
}

// Env is a list of environment variables; of two with one name, the later wins. In JSON it may
// also be a map.
type Env []Var

// Var is a named value.
type Var struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// ArrayIndexVar holds an array element's position, counted from 0.
const ArrayIndexVar = "SHEAF_ARRAY_INDEX"

// Array turns a spec into Count jobs, or into one job for each of Items.
type Array struct {
	Count *int64 `json:"count,omitempty" validate:"omitnil,min=1"`
	Items Items  `json:"items,omitempty" validate:"-"`
}

// Items holds one JSON object of strings for each element of an array. They stay encoded because
// a million maps would take many times the memory of their text.
type Items [][]byte

// MarshalJSON writes the items as a list of objects.
func (items Items) MarshalJSON() ([]byte, error) {
	return slices.Concat([]byte("["), bytes.Join(items, []byte(",")), []byte("]")), nil
}

// Len is the number of jobs in the array.
func (a *Array) Len() int64 {
	if a.Count != nil {
		return *a.Count
	}
	return int64(len(a.Items))
}

// RequestJobs is how many jobs the spec counts as against the limits of a request. The elements of an array that is
// given by a count are alike and are stored once, so they count as one.
func (s *Spec) RequestJobs() int64 {
	if s.Array == nil || s.Array.Count != nil {
		return 1
	}
	return max(1, s.Array.Len())
}

// Resources is what a job asks for.
type Resources struct {
	CPU Quantity `json:"cpu,omitempty" validate:"-"`
	// Memory is a size, or "lowmem", "standard" or "highmem".
	Memory  Quantity `json:"memory,omitempty" validate:"-"`
	Storage Quantity `json:"storage,omitempty" validate:"-"`
	GPU     int      `json:"gpu,omitempty" validate:"min=0"`
	// Preemptible, unless false, lets the job run in a preemptible pool, and be stopped to make room for another.
	Preemptible *bool  `json:"preemptible,omitempty" validate:"-"`
	Pool        string `json:"pool,omitempty" validate:"-"`
}

// AllowsPreemptible reports whether the job may run in a preemptible pool, which is the default.
func (r Resources) AllowsPreemptible() bool { return r.Preemptible == nil || *r.Preemptible }

// Retry says when a job that did not succeed runs again.
type Retry struct {
	// Attempts counts the first attempt too.
	Attempts *int `json:"attempts,omitempty" validate:"omitnil,min=1,max=100"`
	// AttemptsWhenLost takes the place of Attempts after a lost worker.
	AttemptsWhenLost *int  `json:"attempts_when_lost,omitempty" validate:"omitnil,min=1"`
	OnExitCodes      []int `json:"on_exit_codes,omitempty" validate:"dive,min=1,max=255"`
	// OnTimeout retries an attempt that timed out, which is otherwise the job's last.
	OnTimeout    bool     `json:"on_timeout,omitempty" validate:"-"`
	MemoryFactor *float64 `json:"memory_factor,omitempty" validate:"omitnil,min=1,max=100"`
	MaxMemory    Quantity `json:"max_memory,omitempty" validate:"-"`
}

// FileCopy moves a file or folder between a job's scratch directory and gs:// or batch://.
type FileCopy struct {
	From string `json:"from"`
	To   string `json:"to"`
	// Optional skips the copy if there is nothing at From.
	Optional bool `json:"optional,omitempty"`
	// Pattern is set by the server, for a job that is about to run, if From has a wildcard. It is From with its
	// escapes kept, so it still tells a wildcard from the same character in a variable's value.
	Pattern string `json:"-"`
}

// KeepsScratchFiles reports whether the files that the job leaves are kept in its KeptFolder. That is
// so if output_files is left out, and not if it is an empty list.
func (s *Spec) KeepsScratchFiles() bool {
	return s.OutputFiles == nil && s.Service == nil
}

// KeptFolders holds each job's KeptFolder, in its batch's files.
const KeptFolders = "jobs"

// KeptFolder is where a job that names no outputs has its files kept.
func KeptFolder(jobID int64) string {
	return KeptFolders + "/" + strconv.FormatInt(jobID, 10)
}

// ScratchPath is the name under which a job can address its scratch directory.
const ScratchPath = "/io"

// CredentialsPath is where a job finds its user's credentials secret.
const CredentialsPath = "/gsa-key"

// Secret is a secret that a job may read. In JSON it may also be just the name.
type Secret struct {
	Name      string `json:"name" validate:"required,dns_name"`
	MountPath string `json:"mount_path,omitempty"`
}

// Path is where the job finds the secret.
func (s Secret) Path() string {
	if s.MountPath == "" {
		return "/secrets/" + s.Name
	}
	return path.Clean(s.MountPath)
}

// HailAnnotation is the annotation that marks a job which came through Hail's routes.
const HailAnnotation = "hail"

// IsFromHail reports whether the job has the HailAnnotation, and so keeps Hail's rules.
func (s *Spec) IsFromHail() bool {
	_, marked := s.Annotations[HailAnnotation]
	return marked
}
