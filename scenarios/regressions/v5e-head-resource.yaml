# The autoscaler must know a v5e slice by the name that its nodes advertise. Fixed in Ray 2.56.0.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: v5e-head-resource
fleet:
  pools:
    - {name: v5e, tpu: v5e, topology: 2x2, slices: 1}
steps:
  - apply: ../clusters/v5e-4.yaml
  - createActors: {name: leader, resources: {TPU-v5litepod-4-head: 1}}
  - expect: {group: tpu, replicas: 1, aliveActors: 1, within: 3m}
