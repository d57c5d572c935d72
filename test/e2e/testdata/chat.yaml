# Four replicas of a leader and a worker, divided 3:1 over the fleet of make kind-up. Apply this to the hub.
apiVersion: fedset.io/v1alpha1
kind: PlacementPolicy
metadata:
  name: two-regions
spec:
  clusters:
  - {names: [eu-1], weight: 3}
  - {names: [us-1], weight: 1}
  # Short, so that there is something to watch.
  failover: {afterSeconds: 20, failbackSeconds: 10}
---
apiVersion: workloads.x-k8s.io/v1alpha1
kind: InstanceSet
metadata:
  name: chat
  labels:
    fedset.io/policy: two-regions
spec:
  replicas: 4
  updateStrategy:
    type: InPlaceIfPossible
    maxUnavailable: 1
  instanceTemplate:
    restartPolicy: RecreateInstanceOnPodRestart
    components:
    - name: leader
      serviceName: chat
      template: &pod
        spec:
          containers:
          - name: server
            image: example.test/server:v1
            readinessProbe:
              httpGet: {path: /version, port: 8080}
              periodSeconds: 1
              timeoutSeconds: 10
            resources:
              requests: {cpu: 10m}
              limits: {cpu: 200m}
            volumeMounts:
            - {name: cache, mountPath: /cache}
          volumes:
          - name: cache
            emptyDir: {medium: Memory}
    - name: worker
      serviceName: chat
      template: *pod
