# Four actors at once bring up one slice of four hosts, which a maximum of zero takes away.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: tpu-multi-host
fleet:
  pools:
    - {name: v6e, tpu: v6e, topology: 4x4, slices: 1}
steps:
  - apply: ../clusters/v6e-16.yaml
  - createActors: {name: trainer, resources: {TPU: 4}, count: 4}
  - expect: {replicas: 1, readyPods: 4, aliveActors: 4, chipsInUse: 16}
  - killActors: trainer
  - scale: {maxReplicas: 0}
  - expect: {replicas: 0, pods: 0, within: 2m}
