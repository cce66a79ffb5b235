# JaxTrainer asks for labels and for a type of accelerator that no group declares. Nothing starts,
# and it tries again every minute.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: trainer-starts-nothing
fleet:
  pools:
    - {name: v4, tpu: v4, topology: 2x2x2, slices: 1}
knownFailures:
  - invariant: demand-served
    reason: Ray's autoscaler does not know that a new TPU host will offer accelerator_type:TPU-V4.
steps:
  - apply: ../clusters/v4-16.yaml
  - startJaxTrainer: {name: train, tpu: v4, topology: 2x2x2}
  - settle: {}
  - hold: {replicas: 0, for: 90s}
  - expect: {pendingBundles: 1, within: 10s}
  - removePlacementGroup: train
