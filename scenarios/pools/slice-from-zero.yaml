# An empty pool grows a whole slice for Ray, and gives it back ten minutes after Ray does.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: slice-from-zero
backends: [sim, hollow]
fleet:
  pools:
    - {name: v4, tpu: v4, topology: 2x2x2, autoscale: {max: 2}}
steps:
  - apply: ../clusters/v4-16.yaml
  - createActors: {name: trainer, resources: {TPU: 4}, count: 2}
  - expect: {pods: 2, nodes: 0}
  - expect: {readyNodes: 2, allocatableChips: 0}
  - expect: {readyPods: 2, aliveActors: 2, nodes: 2}
  - killActors: trainer
  - expect: {pods: 0}
  - hold: {nodes: 2, for: 9m}
  - expect: {nodes: 0, within: 2m}
