# Twelve replicas of one leader and two workers, divided 3:2:1 over three member clusters. Apply this to the hub.
apiVersion: fedset.io/v1alpha1
kind: PlacementPolicy
metadata:
  name: three-regions
  namespace: default
spec:
  clusters:
  - {names: [eu-1], weight: 3}
  - {names: [us-1], weight: 2}
  - {names: [ap-1], weight: 1}
---
apiVersion: workloads.x-k8s.io/v1alpha1
kind: InstanceSet
metadata:
  name: chat
  namespace: default
  labels:
    fedset.io/policy: three-regions
spec:
  replicas: 12
  updateStrategy:
    type: InPlaceIfPossible
    maxUnavailable: 25%
  instanceTemplate:
    components:
    - name: leader
      size: 1
      template:
        spec:
          containers:
          - name: server
            image: nginx:1.28
    - name: worker
      size: 2
      template:
        spec:
          containers:
          - name: server
            image: nginx:1.28
