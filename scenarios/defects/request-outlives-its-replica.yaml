# replicas is set back before the operator has acted on it, as a tool that syncs manifests would do.
# Ray goes on waiting for the hosts that it asked for, and does not ask again.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: request-outlives-its-replica
knownFailures:
  - invariant: demand-served
    reason: Ray counts on a requested host for 40 minutes, whatever replicas says.
steps:
  - apply: ../clusters/v6e-16.yaml
  - settle: {}
  - fault: {kind: operator-paused}
  - createActors: {name: trainer, count: 4, resources: {TPU: 4}}
  - expect: {replicas: 1}
  - scale: {replicas: 0}
  - repair: {}
  - hold: {replicas: 0, pendingActors: 4, for: 30m}
