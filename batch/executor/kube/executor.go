// Package kube runs each attempt as a pod. All that it knows of an attempt is in that pod, so any
// server can take up where another left off.
package kube

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
	"example.com/sheaf/batch/rules/lifecycle"
	"example.com/sheaf/batch/rules/validate"
)

// Executor is an executor.Executor whose attempts outlive the server and whose pools bound the capacity.
type Executor struct {
	config Config
	client client
	log    *slog.Logger
	id     string
	// open ends at Close, and with it the watches and the removals under way.
	open  context.Context
	close context.CancelFunc
	// view starts the watches when it is first called, so a server that never leads has none.
	view func() *view
	// removing holds each object whose removal is under way.
	removing sync.Map
	// running is what Lead was last given.
	running atomic.Pointer[func(context.Context, lifecycle.AttemptID) (bool, error)]
}

// New refuses credentials that the cluster refuses. A cluster that is down is not an error.
func New(config Config, connection *rest.Config, log *slog.Logger) (*Executor, error) {
	c, err := newClient(connection)
	if err != nil {
		return nil, err
	}
	host, _ := os.Hostname() // only for whoever reads the lease
	e := &Executor{config: config.withDefaults(), client: c, log: log, id: fmt.Sprintf("kubernetes-%.30s-%.12s", host, rand.Text())}
	if err := e.checkAccess(); err != nil {
		return nil, err
	}
	e.open, e.close = context.WithCancel(context.Background())
	e.view = sync.OnceValue(func() *view { return watchCluster(e.open, e.client, e.config, log) })
	return e, nil
}

func (e *Executor) checkAccess() error {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	for _, namespace := range e.config.namespaces() {
		for _, resource := range []string{pods, services, events} {
			err := e.client.Get().Namespace(namespace).Resource(resource).Param("limit", "1").MaxRetries(0).Do(ctx).Error()
			if apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) {
				return fmt.Errorf("cannot list %s in the namespace %s: %w; examples/kubernetes has the role that the server needs there", resource, namespace, err)
			} else if err != nil {
				e.log.Warn("the Kubernetes API server does not answer; jobs wait until it does", "error", err)
				return nil
			}
		}
	}
	return nil
}

// Close stops watching the cluster. It leaves the pods alone.
func (e *Executor) Close() { e.close() }

// Info implements executor.Executor.
func (e *Executor) Info() executor.Info { return executor.Info{ID: e.id, Durable: e, Pools: e} }

// Workers counts the nodes that a pool's selector matches and that can take pods.
func (e *Executor) Workers(pool string) (int64, bool) {
	selector := e.config.Pools[pool].NodeSelector
	if len(selector) == 0 {
		return 0, false
	}
	return e.view().countNodes(selector)
}

const cannotCopy = "cannot be copied, because the server's config lacks kubernetes.helper_image and kubernetes.server_url"

// Refuse adds a fault for each part of a spec that no pod of this executor could honour.
func (e *Executor) Refuse(spec *batch.Spec, _ bool, faults *validate.Faults) {
	e.config.refuse(spec, faults)
}

func (c Config) refuse(spec *batch.Spec, faults *validate.Faults) {
	if len(spec.InputFiles) > 0 && !c.copiesFiles() {
		faults.Addf("/input_files", cannotCopy)
	}
	if len(spec.OutputFiles) > 0 && !c.copiesFiles() {
		faults.Addf("/output_files", cannotCopy)
	}
	if p := spec.Placement; p != nil && p.Tier != "" && c.Tiers[p.Tier] == "" {
		faults.Addf("/placement/tier", "%s", c.noTier(p.Tier))
	}
	if fault := scriptFault(spec.Command.Shell); fault != "" {
		faults.Addf("/command", "%s", fault)
	}
	for _, v := range spec.Env {
		if strings.ContainsFunc(v.Name, func(r rune) bool { return r < ' ' || r > '~' }) {
			faults.Addf("/env", "Kubernetes takes only printable ASCII in a variable's name, and not %s", batch.Quote(v.Name))
		}
	}
}

func (c Config) noTier(tier string) string {
	if len(c.Tiers) == 0 {
		return fmt.Sprintf("there is no tier %s; the server's config has no kubernetes.tiers", batch.Quote(tier))
	}
	return fmt.Sprintf("there is no tier %s; the tiers are %s", batch.Quote(tier), strings.Join(slices.Sorted(maps.Keys(c.Tiers)), ", "))
}
