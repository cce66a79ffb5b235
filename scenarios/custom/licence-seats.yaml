# A custom resource scales a group like any other: up to its maximum, and down to its minimum.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: licence-seats
steps:
  - apply: ../clusters/licensed.yaml
  - createActors: {name: solver, count: 5, resources: {Seat: 1}, maxRestarts: -1}
  - expect: {group: licensed, replicas: 2, readyPods: 2, aliveActors: 4, pendingActors: 1}
  - scale: {group: licensed, maxReplicas: 1}
  - expect: {group: licensed, replicas: 1, pods: 1, aliveActors: 2, pendingActors: 3}
  - scale: {group: licensed, minReplicas: 1}
  - killActors: solver
  - hold: {group: licensed, replicas: 1, pods: 1, for: 1m}
  - settle: {}
  - scale: {group: licensed, minReplicas: 0}
  - expect: {group: licensed, replicas: 0, pods: 0}
