# hub or agent.
role: ""

image:
  # No image is published yet: see docs/install.md for how to build one.
  repository: ""
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: ""
  # A Secret in fedset-system.
  pullSecret: ""

# For a hub that enrols clusters: see docs/enrolment.md. Its other settings go in extraArgs.
enroll:
  namespaces: []
  hubServer: ""

# Further flags of `fedset hub` or `fedset agent`.
extraArgs: []

# Each of these, if set, replaces the Deployment's own.
resources: {}
nodeSelector: {}
tolerations: []
priorityClassName: ""
