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

// place tells the scheduler of the pool's nodes and the job's placement.
func (c Config) place(pod *corev1.Pod, a executor.Attempt) error {
	spec, pool := &pod.Spec, c.Pools[a.Granted.Pool]
	spec.NodeSelector, spec.Tolerations = maps.Clone(pool.NodeSelector), slices.Clone(pool.Tolerations)
	var p batch.Placement
	if a.Spec.Placement != nil {
		p = *a.Spec.Placement
	}
	if nodes, peers := nodeAffinity(p, a.Serving), c.antiAffinity(p, pod, a); nodes != nil || peers != nil {
		spec.Affinity = &corev1.Affinity{NodeAffinity: nodes, PodAntiAffinity: peers}
	}
	if p.Dedicated != "" {
		spec.Tolerations = append(spec.Tolerations, corev1.Toleration{Key: labelDedicated, Operator: corev1.TolerationOpEqual, Value: p.Dedicated})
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
		patience, err := p.Unreachable.ParseOr(0)
		if err != nil {
			return err
		}
		seconds = new(wholeSeconds(patience))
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
			rules = append(rules, corev1.NodeSelectorRequirement{Key: rule.Label, Operator: corev1.NodeSelectorOpIn, Values: rule.In})
		} else {
			rules = append(rules, corev1.NodeSelectorRequirement{Key: rule.Label, Operator: corev1.NodeSelectorOpNotIn, Values: rule.NotIn})
		}
	}
	if p.Dedicated != "" {
		rules = append(rules, corev1.NodeSelectorRequirement{Key: labelDedicated, Operator: corev1.NodeSelectorOpIn, Values: []string{p.Dedicated}})
	}
	inPlace := serving != nil && serving.InPlace && serving.Previous.Host != ""
	if len(rules) == 0 && !inPlace {
		return nil
	}
	affinity := &corev1.NodeAffinity{}
	if len(rules) > 0 {
		affinity.RequiredDuringSchedulingIgnoredDuringExecution = &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: rules}}}
	}
	if inPlace {
		same := corev1.NodeSelectorRequirement{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{serving.Previous.Host}}
		affinity.PreferredDuringSchedulingIgnoredDuringExecution = []corev1.PreferredSchedulingTerm{
			{Weight: 100, Preference: corev1.NodeSelectorTerm{MatchFields: []corev1.NodeSelectorRequirement{same}}},
		}
	}
	return affinity
}

func (c Config) antiAffinity(p batch.Placement, pod *corev1.Pod, a executor.Attempt) *corev1.PodAntiAffinity {
	if len(p.OnePer) == 0 {
		return nil
	}
	peers, alike := c.batchLabels(a.AttemptID), labelName
	if a.Serving != nil {
		alike = labelJob
	}
	peers[alike] = pod.Labels[alike]
	var terms []corev1.PodAffinityTerm
	for _, key := range p.OnePer {
		if key == batch.PerHost {
			key = corev1.LabelHostname
		}
		terms = append(terms, corev1.PodAffinityTerm{TopologyKey: key, LabelSelector: &metav1.LabelSelector{MatchLabels: peers}})
	}
	return &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}
}
