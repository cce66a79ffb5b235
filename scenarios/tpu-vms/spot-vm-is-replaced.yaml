# A preempted VM that Google deletes is replaced, and its actor starts again.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: spot-vm-is-replaced
backends: [hollow]
steps:
  - apply: ../clusters/launcher-two-types.yaml
  - createActors: {name: loader, resources: {CPU: 8}, maxRestarts: -1}
  - expect: {group: cpu, replicas: 1, aliveActors: 1}
  - settle: {}
  - fault: {kind: preemption, host: cpu-0}
  - expect: {pendingActors: 1}
  - expect: {group: cpu, replicas: 1, aliveActors: 1}
