package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// The resources that the executor uses.
const (
	pods       = "pods"
	services   = "services"
	configMaps = "configmaps"
	events     = "events"
	nodes      = "nodes"
)

const requestTimeout = 30 * time.Second

// Connection finds the cluster as kubectl does: in the given file, $KUBECONFIG, ~/.kube/config, or
// else the pod that this program runs in.
func Connection(kubeconfig string) (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = kubeconfig, nil
	connection, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("found no cluster; run the server in a pod, or set KUBECONFIG or the config's kubernetes.kubeconfig")
	}
	return connection, err
}

// client knows only the core API group. The generated clients would compile every other in.
type client struct{ *rest.RESTClient }

func newClient(connection *rest.Config) (client, error) {
	scheme := runtime.NewScheme()
	if err := corev1.AddToScheme(scheme); err != nil {
		return client{}, err
	}
	c := rest.CopyConfig(connection)
	c.APIPath, c.GroupVersion, c.UserAgent = "/api", &corev1.SchemeGroupVersion, "sheaf"
	c.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	c.ContentType, c.AcceptContentTypes = runtime.ContentTypeProtobuf, runtime.ContentTypeProtobuf+","+runtime.ContentTypeJSON
	c.QPS, c.Burst = 200, 400 // the default of 5 would allow about one job a second
	restClient, err := rest.RESTClientFor(c)
	return client{restClient}, err
}

// object names one object of a namespace.
type object struct{ resource, namespace, name string }

func (o object) of(request *rest.Request) *rest.Request {
	return request.Namespace(o.namespace).Resource(o.resource).Name(o.name)
}

func (c client) create(ctx context.Context, o object, body, into runtime.Object) error {
	return c.Post().Namespace(o.namespace).Resource(o.resource).Body(body).Timeout(requestTimeout).Do(ctx).Into(into)
}

func (c client) get(ctx context.Context, o object, into runtime.Object) error {
	return o.of(c.Get()).Timeout(requestTimeout).Do(ctx).Into(into)
}

// fields is a part of a patch.
type fields = map[string]any

func (c client) patch(ctx context.Context, o object, kind types.PatchType, change fields) error {
	return c.patchInto(ctx, o, kind, change, nil)
}

// patchInto also reads the object as the patch left it, unless into is nil.
func (c client) patchInto(ctx context.Context, o object, kind types.PatchType, change fields, into runtime.Object) error {
	body, err := json.Marshal(change)
	if err != nil {
		return err
	}
	reply := o.of(c.Patch(kind)).Body(body).Timeout(requestTimeout).Do(ctx)
	if into == nil {
		return reply.Error()
	}
	return reply.Into(into)
}

func (c client) delete(ctx context.Context, o object) error {
	return unlessGone(o.of(c.Delete()).Timeout(requestTimeout).Do(ctx).Error())
}

func unlessGone(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// statusOf is nil unless the API server itself answered.
func statusOf(err error) *metav1.Status {
	if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return &refusal.ErrStatus
	}
	return nil
}

// passing reports whether a request failed through no fault of its own, and so should be sent
// again. That includes a full quota, and a fault in the server's own rights: failing every job in
// the queue would not help whoever has to mend those.
func passing(err error) bool {
	status := statusOf(err)
	if status == nil {
		return err != nil
	}
	switch status.Code {
	case http.StatusUnauthorized, http.StatusRequestTimeout, http.StatusTooManyRequests:
		return true
	case http.StatusConflict:
		return status.Reason != metav1.StatusReasonAlreadyExists
	case http.StatusForbidden:
		return lacksRight(err) || containsAny(status.Message, "exceeded quota", "status unknown for quota", "not yet ready to handle request")
	}
	// An object that the API server takes and etcd does not is a 500 too.
	return status.Code >= http.StatusInternalServerError && !containsAny(status.Message, "request is too large", "message larger than max")
}

// lacksRight tells a refusal by the server's role from others with the same status, such as a quota's.
func lacksRight(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), `in API group ""`)
}

func containsAny(text string, parts ...string) bool {
	for _, part := range parts {
		if strings.Contains(text, part) {
			return true
		}
	}
	return false
}

// retryPauses gives the pauses between tries of a request.
func retryPauses() backoff.BackOff {
	return &backoff.ExponentialBackOff{
		InitialInterval:     125 * time.Millisecond,
		MaxInterval:         5 * time.Second,
		Multiplier:          2,
		RandomizationFactor: 0.2,
	}
}

// persist repeats a step until it succeeds, fails for good, or ctx ends.
func persist(ctx context.Context, step func() error) error {
	var last error
	try := func() (struct{}, error) {
		last = step()
		if passing(last) {
			return struct{}{}, last
		}
		return struct{}{}, nil
	}
	_, ended := backoff.Retry(ctx, try, backoff.WithBackOff(retryPauses()), backoff.WithMaxElapsedTime(0))
	if ended != nil {
		return fmt.Errorf("%w, after: %w", ended, last)
	}
	return last
}
