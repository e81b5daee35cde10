package kube

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.com/sheaf/batch"
	"example.com/sheaf/batch/rules/validate"
)

const cannotCopy = "cannot be copied, because the server's config lacks " +
	"kubernetes.helper_image and kubernetes.server_url"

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
			faults.Addf("/env", "Kubernetes takes only printable ASCII in a variable's name, and not %s",
				batch.Quote(v.Name))
		}
	}
}

func (c Config) noTier(tier string) string {
	if len(c.Tiers) == 0 {
		return fmt.Sprintf("there is no tier %s; the server's config has no kubernetes.tiers", batch.Quote(tier))
	}
	tiers := slices.Sorted(maps.Keys(c.Tiers))
	return fmt.Sprintf("there is no tier %s; the tiers are %s", batch.Quote(tier), strings.Join(tiers, ", "))
}
