# Where there are only GPU workers, work that needs no GPU gets one all the same.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: gpu-for-cpu-work
steps:
  - apply: ../clusters/gpu.yaml
  - createActors: {name: plain, resources: {CPU: 1}}
  - expect: {replicas: 1, pods: 1, aliveActors: 1}
  - killActors: plain
  - expect: {replicas: 0, pods: 0}
