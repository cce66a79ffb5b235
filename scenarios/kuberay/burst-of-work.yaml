# Thirty short pieces of work run through on the most workers allowed, which then stay.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: burst-of-work
steps:
  - apply: ../clusters/cpu-patient.yaml
  - createActors: {name: task, resources: {CPU: 1}, count: 30, lifetime: 5s}
  - expect: {replicas: 3, readyPods: 3, aliveActors: 0, pendingActors: 0}
  - hold: {pods: 3, for: 20s}
