# A group that is added to a running cluster scales, and leaves the first one alone.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: gpu-group-added
steps:
  - apply: ../clusters/cpu.yaml
  - createActors: {name: first, resources: {CPU: 1}}
  - expect: {group: cpu, pods: 1, aliveActors: 1}
  - apply: ../clusters/cpu-and-gpu.yaml
  - createActors: {name: model, resources: {GPU: 1}}
  - expect: {group: gpu, pods: 1, aliveActors: 2}
  - createActors: {name: second, resources: {CPU: 1}}
  - expect: {group: cpu, pods: 2, aliveActors: 3}
  - killActors: model
  - expect: {group: gpu, pods: 0}
  - expect: {group: cpu, pods: 2, aliveActors: 2, within: 0s}
