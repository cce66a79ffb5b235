# One request for a slice's head resource brings all four hosts, which then idle away together.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: slice-by-its-head-resource
backends: [hollow]
steps:
  - apply: ../clusters/launcher-v6e-16.yaml
  - createActors: {name: leader, resources: {TPU-v6e-16-head: 1}}
  - expect: {replicas: 1, readyPods: 4, aliveActors: 1}
  - createActors: {name: trainer, count: 4, resources: {TPU: 4}}
  - hold: {replicas: 1, aliveActors: 5, for: 10m}
  - killActors: [leader, trainer]
  - expect: {replicas: 0, nodes: 0, within: 7m}
