# One chip of a running slice turns unhealthy. The slice is repaired whole, and restartable actors
# come back.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: chip-turns-unhealthy
fleet:
  pools:
    - {name: v4, tpu: v4, topology: 2x2x2, slices: 1}
steps:
  - apply: ../clusters/v4-16.yaml
  - scale: {minReplicas: 1, maxReplicas: 1}
  - createActors: {name: trainer, resources: {TPU: 4}, count: 2, maxRestarts: -1}
  - expect: {readyPods: 2, aliveActors: 2}
  - fault: {kind: device-unhealthy, host: v4-0-1}
  - expect: {allocatableChips: 7, aliveActors: 2}
  - repair: {}
  - expect: {aliveActors: 0, pendingActors: 2}
  - expect: {readyPods: 2, aliveActors: 2, allocatableChips: 8}
