# A resource that only Ray knows of brings up the group that has it.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: custom-resource
steps:
  - apply: ../clusters/licensed.yaml
  - createActors: {name: seat, resources: {Seat: 1}}
  - expect: {replicas: 1, pods: 1, aliveActors: 1}
  - killActors: seat
  - expect: {replicas: 0, pods: 0}
