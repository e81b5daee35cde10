package kube

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/executor/script"
)

const (
	// firstPort is above the usual ports of programs, and below those that Linux gives to clients.
	firstPort = 20000
	// routeDelay is the time that the nodes get to route a Service to a new pod. Kubernetes does
	// not say when they have, and kube-proxy writes its rules at most once a second.
	routeDelay = 3 * time.Second
)

// port has the same number on the Service and in the pod.
type port struct {
	name   string
	number int32
}

// choosePorts keeps the number that each name had before, and gives new names unused ones.
func choosePorts(a executor.Attempt) (ports []port) {
	taken := map[int32]bool{}
	before := map[string]int32{}
	for name, address := range a.Serving.Previous.Addresses {
		if parsed, err := netip.ParseAddrPort(address); err == nil {
			number := int32(parsed.Port())
			before[name] = number
			taken[number] = true
		}
	}
	if a.Spec.Port != nil {
		taken[int32(*a.Spec.Port)] = true
	}
	for _, name := range a.Spec.Service.Ports {
		number, had := before[name]
		if !had {
			number = firstPort
			for taken[number] {
				number++
			}
			taken[number] = true
		}
		ports = append(ports, port{name, number})
	}
	return ports
}

func addPortsAndProbe(job *corev1.Container, service *batch.Service, ports []port) {
	for _, p := range ports {
		job.Ports = append(job.Ports, corev1.ContainerPort{Name: p.name, ContainerPort: p.number})
	}
	ready := service.Ready
	if ready == nil {
		return
	}
	probe := &corev1.Probe{PeriodSeconds: 1, TimeoutSeconds: 5, FailureThreshold: 3}
	job.ReadinessProbe = probe
	switch {
	case ready.Command != nil:
		probe.Exec = &corev1.ExecAction{Command: literals(script.ProbeArgv(*ready.Command))}
	case ready.Path != "":
		probe.HTTPGet = &corev1.HTTPGetAction{Port: intstr.FromString(ready.Port), Path: ready.Path}
	default:
		probe.TCPSocket = &corev1.TCPSocketAction{Port: intstr.FromString(ready.Port)}
	}
}

// service describes the Service that gives an instance one address for all its runs.
func (c Config) service(a executor.Attempt, ports []port) *corev1.Service {
	service := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{
			Name:      c.serviceName(a),
			Namespace: c.project(a.Project).Namespace,
			Labels:    c.attemptLabels(a.Serving.Job),
		},
		// The route is laid while the pod starts, so that it is there by the time the pod is ready.
		Spec: corev1.ServiceSpec{Selector: c.jobLabels(a.AttemptID), PublishNotReadyAddresses: true},
	}
	service.Labels[labelServes] = strconv.Itoa(a.Instance - 1)
	for _, p := range ports {
		service.Spec.Ports = append(service.Spec.Ports, corev1.ServicePort{
			Name: p.name, Protocol: corev1.ProtocolTCP, Port: p.number, TargetPort: intstr.FromInt32(p.number),
		})
	}
	for _, address := range a.Serving.Previous.Addresses {
		// If someone has deleted the Service, the new one must have the address that dependents were given.
		if parsed, err := netip.ParseAddrPort(address); err == nil {
			service.Spec.ClusterIP = parsed.Addr().String()
		}
	}
	return service
}

// ensureService creates the instance's Service or brings its ports up to date, and notes its addresses.
func (r *run) ensureService(ctx context.Context, ports []port) error {
	if len(ports) == 0 {
		return nil
	}
	want := r.config.service(r.Attempt, ports)
	have, err := r.getOrCreateService(ctx, want)
	if err != nil {
		return err
	}
	same := func(a, b corev1.ServicePort) bool { return a.Name == b.Name && a.Port == b.Port }
	if !slices.EqualFunc(have.Spec.Ports, want.Spec.Ports, same) {
		newPorts := fields{"spec": fields{"ports": want.Spec.Ports}}
		if err := r.client.patch(ctx, refTo(want), types.MergePatchType, newPorts); err != nil {
			return err
		}
	}
	r.addresses = map[string]string{}
	for _, p := range ports {
		r.addresses[p.name] = net.JoinHostPort(have.Spec.ClusterIP, strconv.Itoa(int(p.number)))
	}
	return nil
}

func (r *run) getOrCreateService(ctx context.Context, want *corev1.Service) (*corev1.Service, error) {
	ref := refTo(want)
	have := &corev1.Service{}
	err := r.client.get(ctx, ref, have)
	if !apierrors.IsNotFound(err) {
		return have, err
	}
	err = r.client.create(ctx, ref, want, have)
	if apierrors.IsAlreadyExists(err) {
		err = r.client.get(ctx, ref, have)
	}
	return have, err
}

// reportEndpoint tells the driver where the instance is and whether it answers, if that has changed.
func (r *run) reportEndpoint(now time.Time) {
	if r.Serving == nil {
		return
	}
	if r.routedAt.IsZero() && r.pod.Status.PodIP != "" {
		r.routedAt = now
		// An instance that the last leader left ready must not seem to fail for a moment.
		if len(r.addresses) > 0 && (r.reported != nil || !isReady(r.pod)) {
			r.routedAt = now.Add(routeDelay)
		}
	}
	isRouted := !r.routedAt.IsZero() && r.isDue(r.routedAt, now)
	ready := isRouted && isReady(r.pod) && r.stopResult == nil && !r.gone
	host := r.pod.Spec.NodeName
	if host == "" {
		host = r.Serving.Previous.Host
	}
	if last := r.reported; last == nil || last.Ready != ready || last.Host != host {
		r.reported = &executor.Endpoint{Addresses: r.addresses, Host: host, Ready: ready}
		r.ReportEndpoint(*r.reported)
	}
}
