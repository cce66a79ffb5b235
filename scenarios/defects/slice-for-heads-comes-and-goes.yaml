# A placement group that wants the heads of four slices gets one slice, which idles out and is made
# again, over and over.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: slice-for-heads-comes-and-goes
knownFailures:
  - invariant: bounded-churn
    reason: Ray expects every new host to have the head resource, and only the first of a slice does.
steps:
  - apply: ../clusters/v6e-16-slow.yaml
  - createPlacementGroup: {name: heads, count: 4, resources: {TPU-v6e-16-head: 1}}
  - scale: {maxReplicas: 1}
  - wait: 6m
  - removePlacementGroup: heads
  - expect: {pods: 0}
