# Two workers split one machine's GPUs. A lowered maximum takes one, and idleness the other.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: shared-machine
fleet:
  pools:
    - {name: a3, machineType: a3-highgpu-8g, nodes: 1}
steps:
  - apply: ../clusters/h100.yaml
  - createActors: {name: server, count: 3, resources: {GPU: 2}, maxRestarts: -1}
  - expect: {group: gpu, replicas: 2, readyPods: 2, aliveActors: 3}
  - settle: {}
  - scale: {group: gpu, maxReplicas: 1}
  - expect: {group: gpu, replicas: 1, pods: 1, aliveActors: 2, pendingActors: 1}
  - killActors: server
  - hold: {group: gpu, pods: 1, for: 20s}
  - expect: {group: gpu, replicas: 0, pods: 0}
