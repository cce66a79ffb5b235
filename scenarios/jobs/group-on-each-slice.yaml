# Each group of a LeaderWorkerSet has a slice to itself, and gets one back after a preemption.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: group-on-each-slice
backends: [hollow]
fleet:
  pools:
    - {name: v6e, tpu: v6e, topology: 4x4, slices: 2, spot: true}
steps:
  - apply: ../clusters/leader-worker-set.yaml
  - expect: {kind: Pod, count: 8, condition: Ready}
  - settle: {}
  - fault: {kind: preemption, pod: serve-1-2}
  - expect: {chipsInUse: 16}
  - expect: {kind: Pod, count: 8, condition: Ready}
  - expect: {kind: LeaderWorkerSet, each: self.status.readyReplicas == 2}
