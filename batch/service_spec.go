package batch

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Service makes a job run beside its dependents and not before them. docs/services.md explains each field.
type Service struct {
	Instances *int `json:"instances,omitempty" validate:"omitnil,min=1,max=1000"`
	// Ports are names. Each instance gets a number for each.
	Ports []string `json:"ports,omitempty" validate:"max=16"`
	// Ready is nil for a service that is ready as soon as it runs.
	Ready        *Probe   `json:"ready,omitempty"`
	StartTimeout Duration `json:"start_timeout,omitempty"`
	// Keep holds the service until it is cancelled.
	Keep bool `json:"keep,omitempty"`
	// Rollout says how this spec takes the place of a running one.
	Rollout *RolloutSettings `json:"rollout,omitempty"`
}

// Probe tells whether an instance is ready: Port takes a connection, Path on it answers a GET with
// 200 to 399, or Command exits with 0.
type Probe struct {
	Port    string   `json:"port,omitempty"`
	Path    string   `json:"path,omitempty"`
	Command *Command `json:"command,omitempty" validate:"-"`
}

// DefaultStartTimeout is how long a service may take to become ready if it does not say.
const DefaultStartTimeout = 10 * time.Minute

// Count is the number of instances, which is 0 for a job that is no service.
func (s *Service) Count() int {
	switch {
	case s == nil:
		return 0
	case s.Instances == nil:
		return 1
	}
	return *s.Instances
}

var notInVariables = regexp.MustCompile(`[^A-Z0-9]`)

func variablePart(name string) string {
	return notInVariables.ReplaceAllString(strings.ToUpper(name), "_")
}

// PortVar is the variable in which an instance finds the number of one of its ports.
func PortVar(port string) string { return "SHEAF_PORT_" + variablePart(port) }

// ServiceVar is the variable in which a dependent finds the addresses of a service's port.
func ServiceVar(service, port string) string {
	return "SHEAF_SERVICE_" + variablePart(service) + "_" + variablePart(port)
}

// portNamePattern is within what Kubernetes takes as the name of a container's port.
var portNamePattern = regexp.MustCompile(`^[a-z][a-z0-9]*(-[a-z0-9]+)*$`)

func checkService(s *Spec, faults *Faults) {
	service := s.Service
	if service == nil {
		return
	}
	if s.Label() == "" {
		faults.Addf("/name", "is required for a service, since its dependents find it by name")
	}
	if s.Array != nil {
		faults.Addf("/array", "cannot be given for a service; use service.instances")
	}
	if len(s.OutputFiles) > 0 {
		faults.Addf("/output_files", "cannot be given for a service, which runs until it is stopped")
	}
	if s.Retry != nil && s.Retry.MemoryFactor != nil {
		faults.Addf("/retry/memory_factor", "cannot be given for a service, whose instances all have one size; replace its spec to give it more")
	}
	for i, port := range service.Ports {
		if at := fmt.Sprintf("/service/ports/%d", i); len(port) > 15 || !portNamePattern.MatchString(port) {
			faults.Addf(at, `must be a name such as "http", of up to 15 lower-case letters, digits and '-'; the number is chosen for you`)
		} else if slices.Index(service.Ports, port) < i {
			faults.Addf(at, "names the port %s twice", port)
		}
	}
	if service.StartTimeout != "" {
		if _, err := service.StartTimeout.Parse(); err != nil {
			faults.Addf("/service/start_timeout", "%v", err)
		}
	}
	if service.Ready != nil {
		service.Ready.check(service.Ports, faults)
	}
	if service.Rollout != nil {
		service.Rollout.check(service.Count(), faults)
	}
}

func (p *Probe) check(ports []string, faults *Faults) {
	const at = "/service/ready"
	switch {
	case (p.Command == nil) == (p.Port == "") || p.Command != nil && p.Path != "":
		faults.Addf(at, "must be {port}, {port, path} or {command}")
	case p.Command != nil:
		var own Faults
		checkCommand(&Spec{Command: *p.Command}, &own)
		faults.Merge(at, &own)
	case !slices.Contains(ports, p.Port):
		faults.Addf(at+"/port", "%s is not one of service.ports", Quote(p.Port))
	case p.Path != "" && (p.Path[0] != '/' || !isWebURL("http://host"+p.Path)):
		faults.Addf(at+"/path", `must be the path of a URL, such as "/healthz"`)
	}
}
