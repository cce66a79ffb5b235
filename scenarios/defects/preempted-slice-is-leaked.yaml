# A preempted slice is replaced, and should be deleted too.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: preempted-slice-is-leaked
backends: [hollow]
knownFailures:
  - invariant: nothing-leaked
    reason: Ray lists only live TPUs, so it takes a preempted one for gone, and never deletes it.
steps:
  - apply: ../clusters/launcher-v6e-16.yaml
  - createActors: {name: leader, resources: {TPU-v6e-16-head: 1}, maxRestarts: -1}
  - expect: {replicas: 1, readyPods: 4, aliveActors: 1}
  - settle: {}
  - fault: {kind: preemption, host: tpu-0-0}
  - expect: {pendingActors: 1}
  - expect: {replicas: 1, readyPods: 4, aliveActors: 1}
  - killActors: leader
  - expect: {replicas: 0}
