// Package tracking keeps the marks of the hub and of GitOps tools off what goes to a member.
package tracking

import (
	"maps"
	"slices"
	"strings"
)

// A GitOps tool in a member would prune a copy that carried its tracking marks.
var (
	hubOnlyDomains = []string{
		"fedset.io", "argoproj.io", "fluxcd.io", "helm.sh", "kubectl.kubernetes.io", "applyset.kubernetes.io",
		"config.k8s.io", "config.kubernetes.io", "cli-utils.sigs.k8s.io", "k14s.io", "cattle.io",
		// Not all of gke.io: a Service that lost networking.gke.io/load-balancer-type would become public.
		"configmanagement.gke.io", "configsync.gke.io",
	}
	hubOnlyKeys = []string{"app.kubernetes.io/instance", "app.kubernetes.io/managed-by", "kubernetes.io/change-cause"}
)

// Strip returns the labels or annotations that go on a copy, or nil if none do.
func Strip(all map[string]string) map[string]string {
	out := maps.Clone(all)
	maps.DeleteFunc(out, func(key, _ string) bool {
		prefix, _, _ := strings.Cut(key, "/")
		return slices.Contains(hubOnlyKeys, key) || slices.ContainsFunc(hubOnlyDomains, func(domain string) bool {
			return prefix == domain || strings.HasSuffix(prefix, "."+domain)
		})
	})
	if len(out) == 0 {
		return nil
	}
	return out
}
