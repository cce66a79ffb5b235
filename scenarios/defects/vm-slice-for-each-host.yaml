# Four actors of four chips each fit on one slice of four hosts.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: vm-slice-for-each-host
backends: [hollow]
knownFailures:
  - invariant: no-overprovision
    reason: The autoscaler takes a whole slice for one host, and launches a slice for each actor.
steps:
  - apply: ../clusters/launcher-v6e-16.yaml
  - createActors: {name: trainer, count: 4, resources: {TPU: 4}}
  - expect: {aliveActors: 4}
