# Use as few clusters as possible, and never more than two.
apiVersion: fedset.io/v1alpha1
kind: PlacementPolicy
metadata:
  name: packing
  namespace: default
spec:
  strategy: Packed
  maxClusters: 2
---
apiVersion: workloads.x-k8s.io/v1alpha1
kind: InstanceSet
metadata:
  name: packing
  namespace: default
  labels:
    fedset.io/policy: packing
spec:
  replicas: 8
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
