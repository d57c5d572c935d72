apiVersion: v1
kind: Namespace
metadata:
  name: fedset-system
  labels:
    app.kubernetes.io/part-of: fedset
    pod-security.kubernetes.io/enforce: restricted
