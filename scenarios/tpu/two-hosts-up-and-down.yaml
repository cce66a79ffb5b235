# The shortest trip that a multi-host slice can make.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: two-hosts-up-and-down
fleet:
  pools:
    - {name: v4, tpu: v4, topology: 2x2x2, slices: 1}
steps:
  - apply: ../clusters/v4-16.yaml
  - createActors: {name: trainer, count: 2, resources: {TPU: 4}}
  - expect: {group: tpu, replicas: 1, readyPods: 2, aliveActors: 2}
  - settle: {}
  - killActors: trainer
  - hold: {group: tpu, replicas: 1, pods: 2, for: 20s}
  - expect: {group: tpu, replicas: 0, pods: 0}
