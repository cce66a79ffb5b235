# A slice that minReplicas holds serves a lone actor, and is not lost when its other host is idle.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: minimum-holds-the-slice
fleet:
  pools:
    - {name: v4, tpu: v4, topology: 2x2x2, slices: 1}
steps:
  - apply: ../clusters/v4-16.yaml
  - scale: {group: tpu, minReplicas: 1}
  - createActors: {name: trainer, resources: {TPU: 4}}
  - expect: {group: tpu, readyPods: 2, aliveActors: 1}
  - hold: {group: tpu, readyPods: 2, aliveActors: 1, for: 1m}
