# Call request_resources for the slice's hosts before slice_placement_group. That starts the slice,
# and the reservation then finds it.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: request-brings-the-slice
fleet:
  pools:
    - {name: v4, tpu: v4, topology: 2x2x2, slices: 1}
steps:
  - apply: ../clusters/v4-16.yaml
  - requestResources: {count: 2, resources: {TPU: 4}}
  - expect: {readyPods: 2}
  - createSlicePlacementGroup: {name: slice, tpu: v4, topology: 2x2x2}
  - expect: {placementGroup: slice, placedBundles: 2}
  - requestResources: {}
  - submitTasks: {name: step, count: 2, resources: {TPU: 4}, runFor: 10s, placementGroup: slice}
  - expect: {runningTasks: 2, placedBundles: 3}
  - expect: {finishedTasks: 2}
  - removePlacementGroup: slice
  - expect: {placedBundles: 0, replicas: 0, pods: 0, within: 2m}
