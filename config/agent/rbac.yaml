apiVersion: v1
kind: ServiceAccount
metadata:
  name: fedset-agent
  namespace: fedset-system
  labels:
    app.kubernetes.io/part-of: fedset
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fedset-agent
  labels:
    app.kubernetes.io/part-of: fedset
rules:
- apiGroups: [workloads.x-k8s.io]
  resources: [instancesets, instances]
  verbs: [get, list, watch, create, update, patch, delete]
- apiGroups: [workloads.x-k8s.io]
  resources: [instancesets/status, instances/status]
  verbs: [update, patch]
- apiGroups: [workloads.x-k8s.io]
  resources: [instancesets/finalizers, instances/finalizers]
  verbs: [update]
- apiGroups: [apps]
  resources: [controllerrevisions]
  verbs: [get, list, watch, create, update, patch, delete]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [get, list, watch, create, update, patch, delete]
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list, watch, create, update, patch, delete]
# Readiness gates, and changes of resources in place.
- apiGroups: [""]
  resources: [pods/status, pods/resize]
  verbs: [update, patch]
# Copies of what follows a set. Lists and watches ask only for metadata, which RBAC cannot express.
- apiGroups: [""]
  resources: [configmaps, secrets, serviceaccounts, services]
  verbs: [get, list, watch, create, update, patch, delete]
- apiGroups: [scheduling.x-k8s.io, scheduling.volcano.sh]
  resources: [podgroups]
  verbs: [get, list, watch, create, update, patch, delete]
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get, list, watch, create]
- apiGroups: [""]
  resources: [nodes]
  verbs: [list, watch]
# To tell whether a Pod that cannot start is missing one.
- apiGroups: [""]
  resources: [persistentvolumeclaims]
  verbs: [get]
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create, patch]
# To check who asks for metrics.
- apiGroups: [authentication.k8s.io]
  resources: [tokenreviews]
  verbs: [create]
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
---
# Bind this to whatever scrapes the metrics.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fedset-agent-metrics
  labels:
    app.kubernetes.io/part-of: fedset
rules:
- nonResourceURLs: [/metrics]
  verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fedset-agent
  labels:
    app.kubernetes.io/part-of: fedset
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: fedset-agent
subjects:
- kind: ServiceAccount
  name: fedset-agent
  namespace: fedset-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fedset-agent
  namespace: fedset-system
  labels:
    app.kubernetes.io/part-of: fedset
rules:
# Leader election. RBAC cannot limit a creation to one name.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [fedset-agent]
  verbs: [get, update]
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
# The hub credential, which the agent follows and renews. A list or watch must
# select it by metadata.name.
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [fedset-hub]
  verbs: [get, list, watch, update, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fedset-agent
  namespace: fedset-system
  labels:
    app.kubernetes.io/part-of: fedset
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: fedset-agent
subjects:
- kind: ServiceAccount
  name: fedset-agent
  namespace: fedset-system
