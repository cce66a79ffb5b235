# The head is replaced between the round that stops an idle slice and the round that would delete it.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: new-head-forgets-a-drain
knownFailures:
  - invariant: whole-replicas
    reason: The new autoscaler takes the stopped hosts for ones that are still starting.
steps:
  - apply: ../clusters/v6e-16.yaml
  - createActors: {name: trainer, count: 4, resources: {TPU: 4}}
  - expect: {readyPods: 4, aliveActors: 4}
  - killActors: trainer
  # The idle time-out, and one round.
  - wait: 5m 5s 80ms
  - deletePods: {name: demo-head-*}
