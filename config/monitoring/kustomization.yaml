# For a hub or a member. It needs the Prometheus Operator. On the hub, apply alerts.yaml too.
resources:
- scraper.yaml
- podmonitor.yaml
