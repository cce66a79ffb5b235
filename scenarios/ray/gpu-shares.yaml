# A share must fit on one GPU, and goes to the fullest that has room.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: gpu-shares
fleet:
  pools:
    - {name: l4, machineType: g2-standard-24, nodes: 1}
steps:
  - apply: ../clusters/two-gpus.yaml
  - scale: {maxReplicas: 1}
  - createActors: {name: large, count: 3, resources: {GPU: 0.6}}
  - expect: {aliveActors: 2, pendingActors: 1}
  - hold: {aliveActors: 2, for: 10s}
  - killActors: large
  - createActors: {name: half, resources: {GPU: 0.5}}
  - expect: {aliveActors: 1}
  - createActors: {name: third, resources: {GPU: 0.3}}
  - expect: {aliveActors: 2}
  - createActors: {name: whole, resources: {GPU: 1}}
  - expect: {aliveActors: 3}
