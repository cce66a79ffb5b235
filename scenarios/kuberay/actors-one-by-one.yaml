# Each actor brings up one worker, and takes it away again.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: actors-one-by-one
steps:
  - apply: ../clusters/cpu.yaml
  - createActors: {name: first, resources: {CPU: 1}}
  - expect: {replicas: 1, aliveActors: 1}
  - createActors: {name: second, resources: {CPU: 1}}
  - expect: {replicas: 2, aliveActors: 2}
  - killActors: first
  - expect: {replicas: 1, pods: 1, aliveActors: 1}
  - killActors: second
  - expect: {replicas: 0, pods: 0}
