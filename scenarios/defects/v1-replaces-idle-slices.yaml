# Under autoscaler v1, an idle slice is deleted and made again, over and over.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: v1-replaces-idle-slices
backends: [hollow, kind]
stack:
  featureGates: {RayMultiHostIndexing: false}
knownFailures:
  - invariant: bounded-churn
    reason: Autoscaler v1 names every host of an idle slice, and does not lower replicas to match.
  - {invariant: no-overprovision, reason: It writes hosts as replicas., sideEffect: true}
  - {invariant: no-early-scale-down, reason: One idle host takes its siblings., sideEffect: true}
steps:
  - apply: ../clusters/v4-16-v1.yaml
  - scale: {replicas: 2}
  - wait: 5m
  # A minimum ends the loop, so that the cluster can settle.
  - scale: {minReplicas: 2}
