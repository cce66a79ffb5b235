# Restarts of a kubelet and a plugin, a missing chip and a silent node all pass, and cost no actor
# its life.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: passing-troubles
fleet:
  pools:
    - {name: v4, tpu: v4, topology: 2x2x2, slices: 1}
steps:
  - apply: ../clusters/v4-16.yaml
  - scale: {minReplicas: 1, maxReplicas: 1}
  - createActors: {name: trainer, resources: {TPU: 4}, count: 2}
  - expect: {readyPods: 2, aliveActors: 2}
  - fault: {kind: plugin-restart, host: v4-0-0}
  - fault: {kind: kubelet-restart, host: v4-0-1}
  - settle: {}
  - fault: {kind: device-missing, host: v4-0-0, for: 15s}
  - expect: {allocatableChips: 7}
  - fault: {kind: node-not-ready, host: v4-0-1, for: 80s}
  - expect: {readyNodes: 1}
  - expect: {readyNodes: 2, readyPods: 2, aliveActors: 2, allocatableChips: 8}
