# Only the first host of a slice has work. The slice should stay whole.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: vm-slice-is-crippled
backends: [hollow]
knownFailures:
  - invariant: whole-replicas
    reason: Autoscaler v2 stops Ray on each idle host, and never starts it there again.
steps:
  - apply: ../clusters/launcher-v6e-16.yaml
  - createActors: {name: leader, resources: {TPU-v6e-16-head: 1}}
  - expect: {replicas: 1, readyPods: 4, aliveActors: 1}
  - hold: {replicas: 1, aliveActors: 1, for: 7m}
