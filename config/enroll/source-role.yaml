# Apply these in each namespace of --enroll-namespaces.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fedset-enroll
  labels:
    app.kubernetes.io/part-of: fedset
rules:
- apiGroups: [cluster.x-k8s.io]
  resources: [clusters]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fedset-enroll
  labels:
    app.kubernetes.io/part-of: fedset
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: fedset-enroll
subjects:
- kind: ServiceAccount
  name: fedset-hub
  namespace: fedset-system
