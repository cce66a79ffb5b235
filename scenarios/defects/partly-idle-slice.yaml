# Three hosts of four go idle, and the whole slice is deleted from under the actor on the fourth.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: partly-idle-slice
fleet:
  pools:
    - {name: v6e, tpu: v6e, topology: 4x4, slices: 1}
knownFailures:
  - invariant: busy-hosts-kept
    reason: Ray judges idleness per host, and KubeRay deletes per replica.
steps:
  - apply: ../clusters/v6e-16.yaml
  - createActors: {name: trainer, count: 4, resources: {TPU: 4}}
  - expect: {group: tpu, aliveActors: 4}
  - killActors: [trainer-1, trainer-2, trainer-3]
  - wait: 6m
