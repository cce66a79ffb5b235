# Two bundles under PACK share one worker. They are placed again after their pods are deleted.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: placement-pack
steps:
  - apply: ../clusters/cpu-pairs.yaml
  - createPlacementGroup: {name: pair, count: 2, resources: {CPU: 1}, strategy: PACK}
  - expect: {pods: 1, readyPods: 1, placedBundles: 2}
  - deletePods: {group: cpu}
  - settle: {}
  - expect: {replicas: 1, pods: 1, readyPods: 1, placedBundles: 2, within: 0s}
