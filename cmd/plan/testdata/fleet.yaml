# Room for 2 gangs in eu-1, none in frag-1, and any number in us-1.
apiVersion: fedset.io/v1alpha1
kind: MemberCluster
metadata:
  name: eu-1
  labels:
    tier: own
---
apiVersion: fedset.io/v1alpha1
kind: MemberCluster
metadata: {name: frag-1, labels: {tier: own}}
---
apiVersion: fedset.io/v1alpha1
kind: MemberCluster
metadata: {name: us-1, labels: {tier: cloud}}
---
apiVersion: fedset.io/v1alpha1
kind: MemberCluster
metadata: {name: old-1, labels: {tier: own}}
spec:
  taints: [{key: retired, effect: NoExecute}]
---
apiVersion: fedset.io/v1alpha1
kind: MemberReport
metadata: {name: eu-1}
status:
  capacity:
    groups: [{shapes: [{count: 5, free: {pods: 100, nvidia.com/gpu: 8}}]}]
---
apiVersion: fedset.io/v1alpha1
kind: MemberReport
metadata: {name: frag-1}
status:
  capacity:
    groups: [{shapes: [{count: 8, free: {pods: 100, nvidia.com/gpu: 4}}]}]
