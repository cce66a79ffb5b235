# One slice of four hosts is within a max_workers of 2, and should keep all its hosts.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: vm-hosts-count-as-workers
backends: [hollow]
knownFailures:
  - invariant: no-early-scale-down
    reason: Autoscaler v2 counts each host against max_workers, and stops Ray on two of the four.
  - invariant: whole-replicas
    reason: The slice stays, with Ray on only two of its hosts.
steps:
  - apply: ../clusters/launcher-v6e-16.yaml
  - scale: {maxReplicas: 2}
  - createActors: {name: leader, resources: {TPU-v6e-16-head: 1}}
  - expect: {aliveActors: 1}
