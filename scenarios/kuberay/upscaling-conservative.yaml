# Conservative upscaling starts with one worker, and still gets to ten.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: upscaling-conservative
fleet:
  pools:
    - {name: l4, machineType: g2-standard-4, nodes: 10}
steps:
  - apply: ../clusters/gpu-conservative.yaml
  - createActors: {name: actor, resources: {CPU: 1}, count: 10}
  - expect: {replicas: 1}
  - expect: {replicas: 10, pods: 10, aliveActors: 10}
