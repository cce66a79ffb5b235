# A slice of more than ten hosts cannot grow on demand, however much demand there is.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: sixteen-hosts-never-start
knownFailures:
  - invariant: demand-served
    reason: Ray asks for ten hosts at a time, which rounds down to no replica.
steps:
  - apply: ../clusters/v6e-64.yaml
  - createActors: {name: trainer, count: 16, resources: {TPU: 4}}
  - hold: {group: tpu, replicas: 0, for: 1m}
