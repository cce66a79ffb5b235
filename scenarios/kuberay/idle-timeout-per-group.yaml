# Each group is released after its own time-out.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: idle-timeout-per-group
steps:
  - apply: ../clusters/cpu-two-sizes.yaml
  - createActors: {name: big, resources: {CPU: 2}}
  - expect: {group: large, aliveActors: 1}
  - createActors: {name: little, resources: {CPU: 1}}
  - expect: {group: small, pods: 1, aliveActors: 2}
  - killActors: [big, little]
  - expect: {group: small, replicas: 0, within: 28s}
  - expect: {group: large, replicas: 1, within: 0s}
  - expect: {group: large, replicas: 0, within: 1m}
