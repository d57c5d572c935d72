# One small cluster. Three of them share a machine, so nothing may fail for being slow.
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
kubeadmConfigPatches:
- |
  kind: ClusterConfiguration
  etcd:
    local:
      extraArgs: {unsafe-no-fsync: "true"}
  controllerManager:
    extraArgs: {leader-elect: "false"}
  scheduler:
    extraArgs: {leader-elect: "false"}
- |
  kind: KubeletConfiguration
  # A changed ConfigMap or Secret reaches its volume at the Pod's next sync.
  syncFrequency: 10s
