# With a priority on one of two groups that are alike, it gets all the hosts of the slice.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: priority-breaks-the-tie
fleet:
  pools:
    - {name: v4, tpu: v4, topology: 2x2x2, slices: 1}
steps:
  - apply: {file: ../clusters/v4-16-twins.yaml, variables: {WEST_PRIORITY: 1}}
  - createActors: {name: trainer, count: 2, resources: {TPU: 4}}
  - expect: {group: west, replicas: 1, aliveActors: 2}
