# Ray's own advice is to reserve a slice through its head resource. That is one host's worth of
# demand, so nothing starts.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: one-head-starts-nothing
fleet:
  pools:
    - {name: v4, tpu: v4, topology: 2x2x2, slices: 1}
knownFailures:
  - invariant: demand-served
    reason: Ray launches one host for the head resource, and rounds that down to no replica.
steps:
  - apply: ../clusters/v4-16.yaml
  - createActors: {name: reserver, resources: {TPU-v4-16-head: 1}}
