package kube

import (
	"errors"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/executor"
)

// addPlacement tells the Kubernetes scheduler of the pool's nodes and the job's placement.
func (c Config) addPlacement(pod *corev1.Pod, a executor.Attempt) error {
	spec := &pod.Spec
	pool := c.Pools[a.Granted.Pool]
	spec.NodeSelector = maps.Clone(pool.NodeSelector)
	spec.Tolerations = slices.Clone(pool.Tolerations)

	var p batch.Placement
	if a.Spec.Placement != nil {
		p = *a.Spec.Placement
	}
	affinity := corev1.Affinity{NodeAffinity: nodeAffinity(p, a.Serving), PodAntiAffinity: c.antiAffinity(p, pod, a)}
	if affinity != (corev1.Affinity{}) {
		spec.Affinity = &affinity
	}
	if p.Dedicated != "" {
		dedicated := corev1.Toleration{Key: labelDedicated, Operator: corev1.TolerationOpEqual, Value: p.Dedicated}
		spec.Tolerations = append(spec.Tolerations, dedicated)
	}
	if p.Tier != "" {
		spec.PriorityClassName = c.Tiers[p.Tier]
		if spec.PriorityClassName == "" {
			return errors.New(c.noTier(p.Tier))
		}
	}
	if p.Unreachable == "" {
		return nil
	}
	var seconds *int64
	if p.Unreachable != batch.Forever {
		tolerated, err := p.Unreachable.ParseOr(0)
		if err != nil {
			return err
		}
		seconds = new(wholeSeconds(tolerated))
	}
	// The first toleration of a taint is the one that counts, so these go before the pool's.
	for _, taint := range []string{corev1.TaintNodeUnreachable, corev1.TaintNodeNotReady} {
		spec.Tolerations = slices.Insert(spec.Tolerations, 0, corev1.Toleration{
			Key: taint, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: seconds,
		})
	}
	return nil
}

func nodeAffinity(p batch.Placement, serving *executor.Serving) *corev1.NodeAffinity {
	var rules []corev1.NodeSelectorRequirement
	for _, rule := range p.Nodes {
		if len(rule.In) > 0 {
			rules = append(rules, nodeRule(rule.Label, corev1.NodeSelectorOpIn, rule.In...))
		} else {
			rules = append(rules, nodeRule(rule.Label, corev1.NodeSelectorOpNotIn, rule.NotIn...))
		}
	}
	if p.Dedicated != "" {
		rules = append(rules, nodeRule(labelDedicated, corev1.NodeSelectorOpIn, p.Dedicated))
	}
	inPlace := serving != nil && serving.InPlace && serving.Previous.Host != ""
	if len(rules) == 0 && !inPlace {
		return nil
	}
	affinity := &corev1.NodeAffinity{}
	if len(rules) > 0 {
		affinity.RequiredDuringSchedulingIgnoredDuringExecution = &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: rules}},
		}
	}
	if inPlace {
		same := nodeRule(metav1.ObjectNameField, corev1.NodeSelectorOpIn, serving.Previous.Host)
		affinity.PreferredDuringSchedulingIgnoredDuringExecution = []corev1.PreferredSchedulingTerm{
			{Weight: 100, Preference: corev1.NodeSelectorTerm{MatchFields: []corev1.NodeSelectorRequirement{same}}},
		}
	}
	return affinity
}

func nodeRule(key string, operator corev1.NodeSelectorOperator, values ...string) corev1.NodeSelectorRequirement {
	return corev1.NodeSelectorRequirement{Key: key, Operator: operator, Values: values}
}

// antiAffinity keeps a pod from its peers, which are the other instances of its service, or else the
// batch's jobs of the same name.
func (c Config) antiAffinity(p batch.Placement, pod *corev1.Pod, a executor.Attempt) *corev1.PodAntiAffinity {
	if len(p.OnePer) == 0 {
		return nil
	}
	sharedLabel := labelName
	if a.Serving != nil {
		sharedLabel = labelJob
	}
	peers := &metav1.LabelSelector{MatchLabels: c.batchLabels(a.AttemptID)}
	peers.MatchLabels[sharedLabel] = pod.Labels[sharedLabel]
	var terms []corev1.PodAffinityTerm
	for _, key := range p.OnePer {
		if key == batch.PerHost {
			key = corev1.LabelHostname
		}
		terms = append(terms, corev1.PodAffinityTerm{TopologyKey: key, LabelSelector: peers})
	}
	return &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}
}
