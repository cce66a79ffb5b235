# A lowered maximum must remove a pod that never scheduled. Fixed in Ray 2.48.0.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: pending-pod-over-maximum
fleet: {pools: []}
steps:
  - apply: ../clusters/v5e-4.yaml
  - createActors: {name: server, resources: {TPU: 4}}
  - expect: {group: tpu, pods: 1}
  - settle: {}
  - killActors: server
  - scale: {group: tpu, maxReplicas: 0}
  # Well before the allocation time-out, which would remove the pod anyway.
  - expect: {group: tpu, pods: 0, within: 2m}
