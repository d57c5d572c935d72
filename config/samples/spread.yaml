# Keep regions within one replica of each other. Inside a region, clusters with more room get more.
apiVersion: fedset.io/v1alpha1
kind: PlacementPolicy
metadata:
  name: spread
  namespace: default
spec:
  strategy: Capacity
  spread:
  - {topologyKey: topology.kubernetes.io/region, maxSkew: 1}
---
apiVersion: workloads.x-k8s.io/v1alpha1
kind: InstanceSet
metadata:
  name: spread
  namespace: default
  labels:
    fedset.io/policy: spread
spec:
  replicas: 9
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
