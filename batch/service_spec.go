package batch

import (
	"regexp"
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
