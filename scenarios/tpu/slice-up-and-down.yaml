# Four actors bring up a four-host slice. It stays for its idle time-out, and then goes whole.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: slice-up-and-down
fleet:
  pools:
    - {name: v6e, tpu: v6e, topology: 4x4, slices: 1}
steps:
  - apply: ../clusters/v6e-16.yaml
  - createActors: {name: trainer, count: 4, resources: {TPU: 4}}
  - expect: {group: tpu, replicas: 1, readyPods: 4, aliveActors: 4}
  - killActors: trainer
  - hold: {group: tpu, replicas: 1, for: 4m}
  - expect: {group: tpu, replicas: 0, pods: 0, within: 2m}
