# A node stays NotReady. Its pods are evicted after five minutes, and its slice is replaced after
# ten.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: silent-node-is-replaced
backends: [sim, hollow]
fleet:
  pools:
    - {name: v4, tpu: v4, topology: 2x2x2, slices: 1, provisioningDelay: 3m}
steps:
  - apply: ../clusters/v4-16.yaml
  - scale: {minReplicas: 1, maxReplicas: 1}
  - createActors: {name: trainer, resources: {TPU: 4}, count: 2, maxRestarts: -1}
  - expect: {readyPods: 2, aliveActors: 2}
  - fault: {kind: node-not-ready, host: v4-0-0}
  - hold: {nodes: 2, aliveActors: 2, for: 4m}
  - expect: {nodes: 0, within: 7m}
  - expect: {readyPods: 2, aliveActors: 2, allocatableChips: 8, within: 6m}
