# The identity that Prometheus scrapes with. It can read metrics and nothing else.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: fedset-metrics
  namespace: fedset-system
---
apiVersion: v1
kind: Secret
metadata:
  name: fedset-metrics
  namespace: fedset-system
  annotations:
    kubernetes.io/service-account.name: fedset-metrics
type: kubernetes.io/service-account-token
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fedset-hub-metrics
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: fedset-hub-metrics
subjects:
- kind: ServiceAccount
  name: fedset-metrics
  namespace: fedset-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fedset-agent-metrics
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: fedset-agent-metrics
subjects:
- kind: ServiceAccount
  name: fedset-metrics
  namespace: fedset-system
