# An idle multi-host group must go back to zero. Fixed in Ray 2.48.0.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: slice-never-released
fleet:
  pools:
    - {name: v4, tpu: v4, topology: 2x2x2, slices: 1}
steps:
  - apply: ../clusters/v4-16.yaml
  - scale: {group: tpu, replicas: 1}
  # Actors that end together make both hosts idle in the same round.
  - expect: {group: tpu, readyPods: 2}
  - createActors: {name: trainer, count: 2, resources: {TPU: 4}}
  - expect: {aliveActors: 2}
  - killActors: trainer
  - expect: {group: tpu, replicas: 0, pods: 0, within: 2m}
