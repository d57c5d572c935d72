apiVersion: v2
name: fedset
description: The hub or the agent of fedset, which runs InstanceSets across a fleet of clusters
version: 0.1.0
appVersion: v0.1.0
kubeVersion: ">=1.33.0-0"
