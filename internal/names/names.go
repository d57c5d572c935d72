// Package names fixes the names by which the hub and its agents find each other's objects.
package names

import (
	"strings"

	"k8s.io/apimachinery/pkg/types"
)

const (
	// SystemNamespace holds fedset's own Deployment, on the hub and in each member.
	SystemNamespace = "fedset-system"
	// HubSecret holds a member's name and hub credential, in its SystemNamespace.
	HubSecret = "fedset-hub"

	clusterPrefix = "fedset-cluster-"
)

// ClusterNamespace is the member's namespace on the hub. The member's Lease and
// MemberReport are there, both under the member's name.
func ClusterNamespace(cluster string) string { return clusterPrefix + cluster }

// Cluster is the inverse of ClusterNamespace.
func Cluster(namespace string) (string, bool) { return strings.CutPrefix(namespace, clusterPrefix) }

// Assignment is the name of a set's Assignments.
func Assignment(set types.NamespacedName) string { return set.Namespace + "." + set.Name }

// Set is the inverse of Assignment. It can split at the first dot, as a namespace has none.
func Set(assignment string) (types.NamespacedName, bool) {
	namespace, name, ok := strings.Cut(assignment, ".")
	return types.NamespacedName{Namespace: namespace, Name: name}, ok
}
