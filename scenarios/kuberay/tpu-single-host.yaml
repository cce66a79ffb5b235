# A single-host TPU group comes up on its hardware, and goes when it is idle.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: tpu-single-host
fleet:
  pools:
    - {name: v5e, tpu: v5e, topology: 2x2, slices: 1}
steps:
  - apply: ../clusters/v5e-4.yaml
  - createActors: {name: trainer, resources: {TPU: 4}}
  - expect: {replicas: 1, readyPods: 1, aliveActors: 1}
  - killActors: trainer
  - expect: {replicas: 0, pods: 0}
