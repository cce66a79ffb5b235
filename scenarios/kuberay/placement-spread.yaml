# Two bundles under SPREAD get a worker each. They are placed again after their pods are deleted.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: placement-spread
steps:
  - apply: ../clusters/cpu.yaml
  - createPlacementGroup: {name: pair, count: 2, resources: {CPU: 1}, strategy: SPREAD}
  - expect: {pods: 2, readyPods: 2, placedBundles: 2}
  - deletePods: {group: cpu}
  - settle: {}
  - expect: {replicas: 2, pods: 2, readyPods: 2, placedBundles: 2, within: 0s}
