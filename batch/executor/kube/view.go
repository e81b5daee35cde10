package kube

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"example.com/sheaf/batch/rules/lifecycle"

	corev1 "k8s.io/api/core/v1"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
)

// view is the cluster as its watches tell it: three for each namespace, and one of the nodes.
type view struct {
	pods, services []cache.SharedIndexInformer
	// warnings is by namespace.
	warnings map[string]cache.SharedIndexInformer
	nodes    cache.SharedIndexInformer

	mu sync.Mutex
	// followers has more than one for a pod only while a Run of an earlier term is returning.
	followers map[object][]*follower
}

// follower is one Run's interest in its pod.
type follower struct {
	// changed has an element if there may be news.
	changed chan struct{}
	// removed is the last state of the pod, once it has gone. view.mu guards it.
	removed *corev1.Pod
}

const (
	ownerIndex = "owner"
	// unstoredKey, in that index, has the pods that were set aside and have no attempt any more.
	unstoredKey = "unstored"
)

func watchCluster(ctx context.Context, c client, config Config, log *slog.Logger) *view {
	v := &view{warnings: map[string]cache.SharedIndexInformer{}, followers: map[object][]*follower{}}
	start := func(namespace, resource string, example runtime.Object, filter metav1.ListOptions) cache.SharedIndexInformer {
		source := cache.NewFilteredListWatchFromClient(c, resource, namespace, func(options *metav1.ListOptions) {
			options.LabelSelector, options.FieldSelector = filter.LabelSelector, filter.FieldSelector
		})
		informer := cache.NewSharedIndexInformer(source, example, 0, cache.Indexers{ownerIndex: ownerKeys})
		// These fail only on an informer that has started.
		_ = informer.SetTransform(trim)
		_, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc: func(item any) { v.notify(item, false) }, UpdateFunc: func(_, item any) { v.notify(item, false) },
			DeleteFunc: func(item any) { v.notify(item, true) },
		})
		watching, stop := context.WithCancel(ctx)
		_ = informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, r *cache.Reflector, err error) {
			if resource == nodes && apierrors.IsForbidden(err) && !informer.HasSynced() {
				log.Info("the server may not list nodes, so it will not know how many workers the pools have")
				stop()
			} else {
				cache.DefaultWatchErrorHandler(ctx, r, err)
			}
		})
		go informer.RunWithContext(watching)
		return informer
	}
	ours := metav1.ListOptions{LabelSelector: labelInstallation + "=" + config.Installation}
	for _, namespace := range config.namespaces() {
		v.pods = append(v.pods, start(namespace, pods, &corev1.Pod{}, ours))
		v.services = append(v.services, start(namespace, services, &corev1.Service{}, ours))
		v.warnings[namespace] = start(namespace, events, &corev1.Event{}, metav1.ListOptions{FieldSelector: "type=Warning,involvedObject.kind=Pod,reason!=FailedScheduling"})
	}
	for _, pool := range config.Pools {
		if len(pool.NodeSelector) > 0 && v.nodes == nil {
			v.nodes = start("", nodes, &corev1.Node{}, metav1.ListOptions{})
		}
	}
	return v
}

// trim drops the large parts of an object that nothing here reads.
func trim(item any) (any, error) {
	if o, ok := item.(metav1.Object); ok {
		o.SetManagedFields(nil)
	}
	switch o := item.(type) {
	case *corev1.Pod:
		kept := corev1.PodSpec{NodeName: o.Spec.NodeName}
		for _, container := range o.Spec.Containers {
			kept.Containers = append(kept.Containers, corev1.Container{Name: container.Name})
		}
		o.Spec = kept
		delete(o.Annotations, annotationScript)
	case *corev1.Node:
		o.Status = corev1.NodeStatus{Conditions: o.Status.Conditions}
	}
	return item, nil
}

// ownerKeys files an event under its pod, and anything else under its attempt.
func ownerKeys(item any) ([]string, error) {
	if event, ok := item.(*corev1.Event); ok {
		return []string{string(event.InvolvedObject.UID)}, nil
	}
	if id, ok := ownerOf(item.(metav1.Object).GetLabels()); ok {
		return []string{ownerKey(id)}, nil
	}
	if pod, ok := item.(*corev1.Pod); ok && holdsScratch(pod) {
		return []string{unstoredKey}, nil
	}
	return nil, nil
}

func ownerKey(id lifecycle.AttemptID) string { return fmt.Sprint(id) }

func (v *view) notify(item any, removed bool) {
	if missed, ok := item.(cache.DeletedFinalStateUnknown); ok {
		item = missed.Obj
	}
	var about object
	var last *corev1.Pod
	switch o := item.(type) {
	case *corev1.Pod:
		about = (object{pods, o.Namespace, o.Name})
		if removed {
			last = o
		}
	case *corev1.Event:
		about = object{pods, o.InvolvedObject.Namespace, o.InvolvedObject.Name}
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, f := range v.followers[about] {
		if last != nil {
			f.removed = last
		}
		select {
		case f.changed <- struct{}{}:
		default:
		}
	}
}

// follow must come before the pod is created or read, so that no change is missed.
func (v *view) follow(pod object) (f *follower, stop func()) {
	f = &follower{changed: make(chan struct{}, 1)}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.followers[pod] = append(v.followers[pod], f)
	return f, func() {
		v.mu.Lock()
		defer v.mu.Unlock()
		v.followers[pod] = slices.DeleteFunc(v.followers[pod], func(other *follower) bool { return other == f })
		if len(v.followers[pod]) == 0 {
			delete(v.followers, pod)
		}
	}
}

func (v *view) followed(pod object) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return len(v.followers[pod]) > 0
}

func (v *view) removed(f *follower) *corev1.Pod {
	v.mu.Lock()
	defer v.mu.Unlock()
	return f.removed
}

// pod is nil for a pod that is gone, or that the watch has yet to tell of. It must not be changed.
func (v *view) pod(o object) *corev1.Pod {
	for _, informer := range v.pods {
		if item, ok, _ := informer.GetStore().GetByKey(o.namespace + "/" + o.name); ok {
			return item.(*corev1.Pod)
		}
	}
	return nil
}

func (v *view) warningsAbout(pod *corev1.Pod) []any {
	items, _ := v.warnings[pod.Namespace].GetIndexer().ByIndex(ownerIndex, string(pod.UID)) // the index exists
	return items
}

// warning is the latest about a pod, or "".
func (v *view) warning(pod *corev1.Pod) string {
	latest := &corev1.Event{}
	for _, item := range v.warningsAbout(pod) {
		if event := item.(*corev1.Event); !event.LastTimestamp.Before(&latest.LastTimestamp) {
			latest = event
		}
	}
	return latest.Message
}

func (v *view) owning() []cache.SharedIndexInformer { return slices.Concat(v.pods, v.services) }

// owned returns the pod of an attempt, or the Services of a service's own attempt.
func (v *view) owned(id lifecycle.AttemptID) (found []object) {
	for _, informer := range v.owning() {
		items, _ := informer.GetIndexer().ByIndex(ownerIndex, ownerKey(id)) // the index exists
		for _, item := range items {
			found = append(found, objectOf(item))
		}
	}
	return found
}

// owners returns all pods and Services by their attempt.
func (v *view) owners() map[lifecycle.AttemptID][]object {
	all := map[lifecycle.AttemptID][]object{}
	for _, informer := range v.owning() {
		for _, item := range informer.GetStore().List() {
			if id, ok := ownerOf(item.(metav1.Object).GetLabels()); ok {
				all[id] = append(all[id], objectOf(item))
			}
		}
	}
	return all
}

func (v *view) countUnstored() (count int) {
	for _, informer := range v.pods {
		names, _ := informer.GetIndexer().IndexKeys(ownerIndex, unstoredKey) // the index exists
		count += len(names)
	}
	return count
}

func objectOf(item any) object {
	if service, ok := item.(*corev1.Service); ok {
		return object{services, service.Namespace, service.Name}
	}
	pod := item.(*corev1.Pod)
	return object{pods, pod.Namespace, pod.Name}
}

func (v *view) synced() bool {
	return !slices.ContainsFunc(v.owning(), func(informer cache.SharedIndexInformer) bool { return !informer.HasSynced() })
}

func (v *view) countNodes(selector labels.Set) (n int64, known bool) {
	if !v.nodes.HasSynced() {
		return 0, false
	}
	matching := selector.AsSelectorPreValidated()
	ready := func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	}
	for _, item := range v.nodes.GetStore().List() {
		node := item.(*corev1.Node)
		if matching.Matches(labels.Set(node.Labels)) && !node.Spec.Unschedulable && slices.ContainsFunc(node.Status.Conditions, ready) {
			n++
		}
	}
	return n, true
}

// withEviction restores the reason that the kubelet drops from the status of an evicted pod whose
// command exits with 0 on SIGTERM. Only an event then tells it from one that succeeded.
func (v *view) withEviction(pod *corev1.Pod) *corev1.Pod {
	for _, item := range v.warningsAbout(pod) {
		if event := item.(*corev1.Event); event.Reason == "Evicted" && pod.Status.Reason == "" {
			pod = pod.DeepCopy()
			pod.Status.Reason, pod.Status.Message = event.Reason, event.Message
		}
	}
	return pod
}
