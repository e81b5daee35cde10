package batch

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

var specChecks = []func(*Spec, *Faults){
	checkJobID, checkCommand, checkLabels, checkEnv, checkArray, checkTimeout, checkRetry,
	checkFiles, checkSecretPaths, checkHailFields, checkService, checkPlacement,
}

// Check adds every fault that can be seen in the spec alone, with pointers relative to it. Its
// resources are checked by Pools.Size, and its ids and names against the rest of the batch.
func (s *Spec) Check(faults *Faults) { new(Checker).Check(s, faults) }

// Checker is Spec.Check for many specs in a row. Most repeat the tagged fields of the one before,
// and it does not ask the validator again what it has just passed. The zero value is ready.
type Checker struct {
	passed taggedFields
}

// taggedFields is all that the validator sees of a spec with no array, retry, secrets, port, service or placement.
// Its zero value is valid.
type taggedFields struct {
	image, serviceAccount string
	priority, gpu         int
}

// Check is Spec.Check.
func (c *Checker) Check(s *Spec, faults *Faults) {
	fields := taggedFields{s.Image, s.ServiceAccount, s.Priority, s.Resources.GPU}
	if fields != c.passed || s.Array != nil || s.Retry != nil || len(s.Secrets) > 0 || s.Port != nil || s.Service != nil || s.Placement != nil {
		CheckFields(s, faults)
		if faults.Len() == 0 {
			c.passed = fields
		}
	}
	for _, check := range specChecks {
		check(s, faults)
	}
}

func checkJobID(s *Spec, faults *Faults) {
	switch {
	case s.JobID == nil:
	case *s.JobID < 1:
		faults.Addf("/job_id", "must be at least 1, not %d", *s.JobID)
	case *s.JobID > MaxJobID:
		faults.Addf("/job_id", "must be at most %d, not %d", MaxJobID, *s.JobID)
	}
}

func hasNUL(text string) bool { return strings.IndexByte(text, 0) >= 0 }

func checkCommand(s *Spec, faults *Faults) {
	argv := s.Command.Argv
	switch {
	case len(argv) == 0 && strings.TrimSpace(s.Command.Shell) == "":
		faults.Addf("/command", "is required: a script, or a list of a program and its arguments")
	case len(argv) > 0 && argv[0] == "":
		faults.Addf("/command/0", "must name the program to run")
	case hasNUL(s.Command.Shell) || slices.ContainsFunc(argv, hasNUL):
		faults.Addf("/command", "holds a NUL character, which cannot be passed to a program")
	}
}

func checkLabels(s *Spec, faults *Faults) { CheckLabels(s.Name, s.Attributes, faults) }

// CheckLabels checks the name and attributes of a job or a batch.
func CheckLabels(name string, attributes map[string]string, faults *Faults) {
	if other, ok := attributes["name"]; ok && name != "" && other != name {
		faults.Addf("/attributes/name", "is %s, but name is %s; they are one label, so give one", Quote(other), Quote(name))
	}
	if _, ok := attributes[""]; ok {
		faults.Addf("/attributes/", "an attribute needs a name")
	}
}

// Problem says why the variable cannot be put in a process's environment, or returns "". It never
// repeats the value, which may be secret.
func (v Var) Problem() string {
	switch {
	case v.Name == "":
		return "a variable needs a name"
	case strings.IndexByte(v.Name, '=') >= 0 || hasNUL(v.Name):
		return "a variable's name cannot hold '=' or a NUL character"
	case hasNUL(v.Value):
		return fmt.Sprintf("the value of %s holds a NUL character, which cannot be passed to a program", Quote(v.Name))
	}
	return ""
}

func checkEnv(s *Spec, faults *Faults) {
	for i, v := range s.Env {
		if problem := v.Problem(); problem != "" {
			faults.Addf(fmt.Sprintf("/env/%d", i), "%s", problem)
		}
	}
}

func checkArray(s *Spec, faults *Faults) {
	switch a := s.Array; {
	case a == nil:
		if len(s.AfterEach) > 0 && !faults.Covers("/array") {
			faults.Addf("/after_each", `needs this job to be an array; a single job uses "after"`)
		}
	case a.Count != nil && a.Items != nil:
		faults.Addf("/array", "has both count and items; give one")
	case a.Count == nil && a.Items == nil:
		faults.Addf("/array", "needs count or items")
	case a.Count == nil && len(a.Items) == 0:
		faults.Addf("/array/items", "is empty; an array needs at least one element")
	}
}

func checkTimeout(s *Spec, faults *Faults) {
	if s.Timeout == "" {
		return
	}
	if _, err := s.Timeout.Parse(); err != nil {
		faults.Addf("/timeout", "%v", err)
	}
}

func checkRetry(s *Spec, faults *Faults) {
	if s.Retry == nil || s.Retry.MaxMemory == "" {
		return
	}
	if _, err := s.Retry.MaxMemory.memory(); err != nil {
		faults.Addf("/retry/max_memory", "%v", err)
	}
}

// checkFiles leaves an array's paths with variables to be checked for each element.
func checkFiles(s *Spec, faults *Faults) {
	for p := range s.Paths() {
		if s.Array != nil && p.HasVariables() {
			continue
		}
		if err := p.Check(*p.Text); err != nil {
			faults.Addf(p.Pointer(), "%v", err)
		}
	}
}

// reservedMounts are filled by Sheaf itself.
var reservedMounts = []string{ScratchPath, CredentialsPath}

func checkSecretPaths(s *Spec, faults *Faults) {
	if len(s.Secrets) == 0 {
		return
	}
	taken := make(map[string]bool, len(s.Secrets))
	for i, secret := range s.Secrets {
		at, pointer := secret.Path(), fmt.Sprintf("/secrets/%d", i)
		reserved := slices.ContainsFunc(reservedMounts, func(dir string) bool { return strings.HasPrefix(at+"/", dir+"/") })
		switch {
		case !path.IsAbs(at) || at == "/" || hasNUL(at):
			faults.Addf(pointer+"/mount_path", "must be an absolute path to a folder, such as /secrets/db")
		case reserved:
			faults.Addf(pointer+"/mount_path", "cannot be in %s", strings.Join(reservedMounts, " or "))
		case taken[at]:
			faults.Addf(pointer, "another secret is already mounted at %s", Quote(at))
		}
		taken[at] = true
	}
}

func checkHailFields(s *Spec, faults *Faults) {
	if s.MountDockerSocket {
		faults.Addf("/mount_docker_socket", "is refused: a docker socket would give the job control of its worker")
	}
	if s.PVCSize != "" && s.Resources.Storage != "" {
		faults.Addf("/pvc_size", "is another name for resources.storage; give one")
	}
}
