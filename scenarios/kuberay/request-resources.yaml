# request_resources holds a worker that has no work, until it is withdrawn.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: request-resources
steps:
  - apply: ../clusters/cpu.yaml
  - requestResources: {resources: {CPU: 1}}
  - expect: {replicas: 1, readyPods: 1}
  - hold: {replicas: 1, for: 30s}
  - requestResources: {}
  - expect: {replicas: 0, pods: 0}
