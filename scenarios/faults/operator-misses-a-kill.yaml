# A host is killed while the operator is paused. Once it resumes, the slice is made anew.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: operator-misses-a-kill
fleet:
  pools:
    - {name: v4, tpu: v4, topology: 2x2x2, slices: 1}
steps:
  - apply: ../clusters/v4-16.yaml
  - scale: {minReplicas: 1, maxReplicas: 1}
  - createActors: {name: trainer, resources: {TPU: 4}, count: 2, maxRestarts: -1}
  - expect: {readyPods: 2, aliveActors: 2}
  - fault: {kind: operator-paused}
  - fault: {kind: pod-killed, pod: demo-tpu-worker-*}
  - expect: {pods: 1}
  - hold: {pods: 1, for: 20s}
  - repair: {kind: operator-paused}
  - expect: {readyPods: 2, aliveActors: 2, allocatableChips: 8}
