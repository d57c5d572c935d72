# What the hub needs, beyond hub/rbac.yaml, to register members by itself.
# RBAC cannot limit a rule to the namespaces fedset-cluster-*: fence.yaml does.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fedset-enroll
  labels:
    app.kubernetes.io/part-of: fedset
rules:
- apiGroups: [fedset.io]
  resources: [memberclusters]
  verbs: [create, patch, delete]
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get, create, patch, delete]
- apiGroups: [fedset.io]
  resources: [memberreports]
  verbs: [create, patch]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create, patch]
# A creation by server-side apply can be limited to one name.
- apiGroups: [rbac.authorization.k8s.io]
  resources: [rolebindings]
  resourceNames: [fedset-member]
  verbs: [create, patch]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [clusterroles]
  resourceNames: [fedset-member]
  verbs: [get, bind]
- apiGroups: [""]
  resources: [serviceaccounts]
  verbs: [create]
- apiGroups: [""]
  resources: [serviceaccounts]
  resourceNames: [agent, invitation]
  verbs: [delete]
- apiGroups: [""]
  resources: [serviceaccounts/token]
  resourceNames: [agent]
  verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fedset-enroll
  labels:
    app.kubernetes.io/part-of: fedset
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: fedset-enroll
subjects:
- kind: ServiceAccount
  name: fedset-hub
  namespace: fedset-system
