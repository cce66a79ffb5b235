# A worker that takes seven minutes to start must get the time. Fixed by Ray 2.59.0.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: slow-pod-is-given-up
steps:
  - apply: ../clusters/cpu-for-old-ray.yaml
  - settle: {}
  - fault: {kind: slow-start, by: 7m}
  - createActors: {name: server, resources: {CPU: 1}}
  - expect: {aliveActors: 1, within: 25m}
