//go:build linux || darwin

package local

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
)

var errNoNetwork = errors.New("on this server only administrators' jobs have a network, " +
	"so nothing could reach a port; the operator can set executor.network to give it to everyone's")

func (e *Executor) lacksNetwork(admin bool) bool {
	return !admin && e.unconfined == nil && !e.cfg.Network
}

// takePorts gives an instance its ports. Those of its last run come first, so that none of them goes
// to another of its names.
func (r *run) takePorts() error {
	names := r.Spec.Service.Ports
	if len(names) > 0 && r.e.lacksNetwork(r.Admin) {
		return errNoNetwork
	}
	r.ports = map[string]uint16{}
	for _, name := range names {
		port, ok := r.e.ports.reclaim(r.Serving.Previous.Addresses[name])
		if ok {
			r.ports[name] = port
		}
	}
	for _, name := range names {
		if r.ports[name] != 0 {
			continue
		}
		port, err := r.e.ports.take()
		if err != nil {
			return err
		}
		r.ports[name] = port
		if previous := r.Serving.Previous.Addresses[name]; previous != "" {
			r.out.note(fmt.Sprintf("the port %s moves to %s, because %s cannot be had any more",
				name, r.address(name), previous))
		}
	}
	r.report(false)
	return nil
}

func (r *run) address(port string) string {
	return netip.AddrPortFrom(loopback, r.ports[port]).String()
}

func (r *run) portVars() (vars []batch.Var) {
	if r.Serving == nil {
		return nil
	}
	for _, name := range r.Spec.Service.Ports {
		vars = append(vars, batch.Var{Name: batch.PortVar(name), Value: strconv.Itoa(int(r.ports[name]))})
	}
	return vars
}

func (r *run) report(ready bool) {
	endpoint := executor.Endpoint{Addresses: map[string]string{}, Ready: ready}
	for name := range r.ports {
		endpoint.Addresses[name] = r.address(name)
	}
	r.ReportEndpoint(endpoint)
}
