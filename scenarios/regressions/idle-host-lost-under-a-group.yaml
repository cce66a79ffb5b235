# An idle worker must stay while a placement group waits for a second. Fixed by Ray 2.47.0.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: idle-host-lost-under-a-group
steps:
  - apply: ../clusters/cpu-for-old-ray.yaml
  - createActors: {name: first, resources: {CPU: 1}}
  - expect: {aliveActors: 1}
  - fault: {kind: slow-start, by: 25s}
  - killActors: first
  - createPlacementGroup: {name: pair, count: 2, resources: {CPU: 1}, strategy: STRICT_SPREAD}
  - expect: {placedBundles: 2, within: 5m}
