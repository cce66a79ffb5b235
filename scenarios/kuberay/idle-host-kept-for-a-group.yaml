# A worker that is idle past its time-out stays, while a placement group waits for a second.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: idle-host-kept-for-a-group
steps:
  - apply: ../clusters/cpu.yaml
  # As in KubeRay's own test. With more room, Ray may start a third: see docs/reference/sim.md.
  - scale: {maxReplicas: 2}
  - createPlacementGroup: {name: one, count: 1, resources: {CPU: 1}}
  - expect: {pods: 1, placedBundles: 1}
  - fault: {kind: slow-start, by: 25s}
  - removePlacementGroup: one
  - createPlacementGroup: {name: two, count: 2, resources: {CPU: 1}}
  - expect: {pods: 2, readyPods: 1}
  - hold: {pods: 2, readyPods: 1, pendingBundles: 2, for: 22s}
  - expect: {replicas: 2, placedBundles: 2}
