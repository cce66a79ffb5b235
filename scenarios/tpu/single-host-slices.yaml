# Single-host slices come and go one at a time, and a lowered maximum takes even a busy one.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: single-host-slices
steps:
  - apply: ../clusters/v5e-4.yaml
  - createActors: {name: first, resources: {TPU-v5litepod-4-head: 1}}
  - expect: {group: tpu, replicas: 1, readyPods: 1, aliveActors: 1}
  - killActors: first
  - createActors: {name: server, count: 2, resources: {TPU: 4}}
  - expect: {group: tpu, replicas: 2, readyPods: 2, aliveActors: 2}
  - scale: {group: tpu, maxReplicas: 1}
  - expect: {group: tpu, replicas: 1, pods: 1, aliveActors: 1, pendingActors: 0}
  - killActors: server
  - expect: {group: tpu, replicas: 0, pods: 0}
