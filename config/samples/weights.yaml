# Three replicas in eu-1 for each one in any other cluster, and at least one everywhere.
apiVersion: fedset.io/v1alpha1
kind: PlacementPolicy
metadata:
  name: weights
  namespace: default
spec:
  clusters:
  - {names: [eu-1], weight: 3, minReplicas: 1}
  - {weight: 1, minReplicas: 1}
---
apiVersion: workloads.x-k8s.io/v1alpha1
kind: InstanceSet
metadata:
  name: weights
  namespace: default
  labels:
    fedset.io/policy: weights
spec:
  replicas: 10
  instanceTemplate:
    components:
    - name: server
      template:
        spec:
          containers:
          - name: server
            image: nginx:1.28
            resources:
              requests: {cpu: 500m, memory: 256Mi}
