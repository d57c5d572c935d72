apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: fedset
  namespace: fedset-system
spec:
  selector:
    matchExpressions:
    - {key: app.kubernetes.io/name, operator: In, values: [fedset-hub, fedset-agent]}
  podMetricsEndpoints:
  - port: metrics
    scheme: https
    # Keeps the label "namespace" as the set's, not the Pod's.
    honorLabels: true
    authorization:
      credentials: {name: fedset-metrics, key: token}
    # The default certificate is self-signed. With --metrics-cert-dir, give ca and serverName instead.
    tlsConfig:
      insecureSkipVerify: true
