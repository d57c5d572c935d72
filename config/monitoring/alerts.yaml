# For the Prometheus that scrapes the hub.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: fedset
  namespace: fedset-system
spec:
  groups:
  - name: fedset
    rules:
    - alert: FedsetHubHasNoLeader
      expr: absent(leader_election_master_status{name="fedset-hub"} == 1)
      for: 5m
      labels: {severity: critical}
      annotations:
        summary: "No hub leads, or none is scraped"
        description: "Workloads keep running, but nothing scales, rolls out or fails over. Check the Deployment fedset-system/fedset-hub."
    - alert: FedsetMemberNotReady
      expr: max by (cluster) (fedset_member_ready) == 0
      for: 2m
      labels: {severity: warning}
      annotations:
        summary: "The hub does not hear {{ $labels.cluster }}"
        description: "Run kubectl describe membercluster {{ $labels.cluster }}, and check its agent."
    - alert: FedsetSetBelowBudget
      expr: max by (namespace, set) (fedset_set_below_budget) == 1
      for: 15m
      labels: {severity: critical}
      annotations:
        summary: "{{ $labels.namespace }}/{{ $labels.set }} has fewer available replicas than its budget allows"
        description: "Run fedset describe {{ $labels.set }} -n {{ $labels.namespace }}."
    - alert: FedsetSetDown
      expr: max by (namespace, set) (fedset_set_available_replicas) == 0 and max by (namespace, set) (fedset_set_desired_replicas) > 0
      for: 15m
      labels: {severity: critical}
      annotations:
        summary: "{{ $labels.namespace }}/{{ $labels.set }} has no available replica"
        description: "Run fedset describe {{ $labels.set }} -n {{ $labels.namespace }}."
    - alert: FedsetSetStalled
      expr: max by (namespace, set, reason) (fedset_set_stalled) == 1
      for: 5m
      labels: {severity: warning}
      annotations:
        summary: "{{ $labels.namespace }}/{{ $labels.set }} is stalled: {{ $labels.reason }}"
        description: "Run fedset describe {{ $labels.set }} -n {{ $labels.namespace }}."
    - alert: FedsetReplicasUnplaced
      expr: max by (namespace, set) (fedset_set_unplaced_replicas) > 0
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: "{{ $value }} replicas of {{ $labels.namespace }}/{{ $labels.set }} have no cluster"
        description: "Run fedset describe {{ $labels.set }} -n {{ $labels.namespace }}."
    - alert: FedsetFailedOver
      expr: sum by (namespace, set) (increase(fedset_set_failovers_total[15m])) > 0
      labels: {severity: info}
      annotations:
        summary: "{{ $labels.namespace }}/{{ $labels.set }} failed over from a silent member"
        description: "Run fedset describe {{ $labels.set }} -n {{ $labels.namespace }}."
    - alert: FedsetEditsAreSlow
      expr: histogram_quantile(0.9, sum by (le) (rate(fedset_edit_to_member_seconds_bucket[10m]))) > 30
      for: 15m
      labels: {severity: warning}
      annotations:
        summary: "Members take over 30 s to answer an edit"
        description: "Check the load on the API servers, and the hub's work queues."
