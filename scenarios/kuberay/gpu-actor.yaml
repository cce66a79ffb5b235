# An actor that needs a GPU gets a worker with a real request for one.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: gpu-actor
steps:
  - apply: ../clusters/gpu.yaml
  - createActors: {name: model, resources: {GPU: 1}}
  - expect: {replicas: 1, pods: 1, aliveActors: 1, chipsInUse: 1}
  - killActors: model
  - expect: {replicas: 0, pods: 0}
