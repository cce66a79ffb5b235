# Work in a placement group shares its bundles, starts no worker, and ends with the group.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: work-inside-a-group
steps:
  - apply: ../clusters/cpu.yaml
  - createPlacementGroup: {name: pair, count: 2, resources: {CPU: 1}}
  - createActors: {name: first, count: 2, resources: {CPU: 1}, placementGroup: pair, bundle: 0}
  - submitTasks: {name: turns, count: 2, resources: {CPU: 1}, runFor: 10s, placementGroup: pair, bundle: 1}
  - expect: {placedBundles: 2, aliveActors: 1, pendingActors: 1, finishedTasks: 2}
  - createActors: {name: anywhere, count: 3, resources: {CPU: 0.5}, placementGroup: pair}
  - expect: {aliveActors: 3, pendingActors: 2}
  - hold: {replicas: 2, aliveActors: 3, for: 20s}
  - removePlacementGroup: pair
  - expect: {aliveActors: 0, pendingActors: 0, pods: 0}
