# Four hosts of demand are one replica, not four. Fixed in Ray 2.51.0.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: hosts-written-as-replicas
fleet:
  pools:
    - {name: v6e, tpu: v6e, topology: 4x4, slices: 1}
steps:
  - apply: ../clusters/v6e-16.yaml
  - scale: {group: tpu, maxReplicas: 4}
  - createActors: {name: trainer, count: 4, resources: {TPU: 4}}
  - expect: {group: tpu, replicas: 1, readyPods: 4, aliveActors: 4}
