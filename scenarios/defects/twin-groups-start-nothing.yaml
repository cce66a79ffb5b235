# Demand for a whole slice starts none, if two groups could serve it equally well.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: twin-groups-start-nothing
fleet:
  pools:
    - {name: v4, tpu: v4, topology: 2x2x2, slices: 1}
knownFailures:
  - invariant: demand-served
    reason: Groups that tie take turns at the hosts, and each one's share rounds down to no replica.
steps:
  - apply: {file: ../clusters/v4-16-twins.yaml, variables: {WEST_PRIORITY: 0}}
  - createActors: {name: trainer, count: 2, resources: {TPU: 4}}
