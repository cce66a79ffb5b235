# A lone actor gets no slice, and a second in a later round does not help it.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: one-actor-starts-nothing
fleet:
  pools:
    - {name: v4, tpu: v4, topology: 2x2x2, slices: 1}
knownFailures:
  - invariant: demand-served
    reason: Ray rounds each launch down to whole replicas, and carries no remainder over.
steps:
  - apply: ../clusters/v4-16.yaml
  - createActors: {name: first, resources: {TPU: 4}}
  - settle: {}
  - createActors: {name: second, resources: {TPU: 4}}
