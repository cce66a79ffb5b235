# A higher minimum that the operator has not acted on yet is asked for again, on top of itself.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: minimum-counted-twice
knownFailures:
  - invariant: no-overprovision
    reason: Ray launches the hosts that the minimum lacks, and adds them to a count that has the minimum in it.
steps:
  - apply: ../clusters/v6e-16.yaml
  - settle: {}
  - fault: {kind: operator-paused}
  - scale: {minReplicas: 1}
  - expect: {replicas: 2}
