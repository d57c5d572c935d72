# Fill the clusters labelled tier=on-prem first. What they cannot hold goes to those labelled tier=cloud,
# up to 20 replicas in each. Set spec.elastic on a MemberCluster whose nodes are autoscaled.
apiVersion: fedset.io/v1alpha1
kind: PlacementPolicy
metadata:
  name: overflow
  namespace: default
spec:
  clusters:
  - selector: {matchLabels: {tier: on-prem}}
    priority: 10
  - selector: {matchLabels: {tier: cloud}}
    maxReplicas: 20
---
apiVersion: workloads.x-k8s.io/v1alpha1
kind: InstanceSet
metadata:
  name: overflow
  namespace: default
  labels:
    fedset.io/policy: overflow
spec:
  replicas: 12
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
