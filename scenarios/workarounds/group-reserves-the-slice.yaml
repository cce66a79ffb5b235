# A placement group of one bundle for each host brings up a slice from zero, holds all of it, and
# lets it go.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: group-reserves-the-slice
fleet:
  pools:
    - {name: v4, tpu: v4, topology: 2x2x2, slices: 1}
steps:
  - apply: ../clusters/v4-16.yaml
  - createPlacementGroup: {name: slice, count: 2, resources: {TPU: 4}, strategy: STRICT_SPREAD}
  - expect: {replicas: 1, readyPods: 2, placedBundles: 2}
  - hold: {readyPods: 2, for: 45s}
  - removePlacementGroup: slice
  - expect: {replicas: 0, pods: 0}
