# slice_placement_group first asks for a slice's first host by labels that no group declares.
# Nothing starts, and the call raises after 100 seconds.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: slice-group-starts-nothing
fleet:
  pools:
    - {name: v4, tpu: v4, topology: 2x2x2, slices: 1}
knownFailures:
  - invariant: demand-served
    reason: Ray's autoscaler does not know the labels that a new TPU host will have.
steps:
  - apply: ../clusters/v4-16.yaml
  - createSlicePlacementGroup: {name: slice, tpu: v4, topology: 2x2x2}
  - settle: {}
  - hold: {replicas: 0, pendingBundles: 1, for: 15s}
  - expect: {replicas: 0, pendingBundles: 0, within: 100s}
