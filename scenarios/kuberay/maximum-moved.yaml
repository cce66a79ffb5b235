# The group follows its maximum up, for an actor that waits, and down, though all are busy.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: maximum-moved
steps:
  - apply: ../clusters/cpu.yaml
  - scale: {replicas: 1, minReplicas: 1, maxReplicas: 2}
  - createActors: {name: actor, resources: {CPU: 1}, count: 3}
  - expect: {replicas: 2, aliveActors: 2, pendingActors: 1}
  - scale: {maxReplicas: 3}
  - expect: {replicas: 3, aliveActors: 3}
  - scale: {maxReplicas: 1}
  - expect: {replicas: 1, pods: 1, aliveActors: 1}
