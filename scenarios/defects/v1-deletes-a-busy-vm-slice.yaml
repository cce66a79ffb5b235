# Every host of a slice has work but the first. The slice should stay.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: v1-deletes-a-busy-vm-slice
backends: [hollow]
stack: {autoscaler: v1}
knownFailures:
  - invariant: busy-hosts-kept
    reason: >
      Autoscaler v1 looks only at the first host, and deletes the whole slice when that is idle.
steps:
  - apply: ../clusters/launcher-v6e-16.yaml
  - createActors: {name: leader, resources: {TPU-v6e-16-head: 1}}
  - expect: {replicas: 1, readyPods: 4, aliveActors: 1}
  - createActors:
      name: trainer
      count: 3
      resources: {TPU: 4}
      labelSelector: {ray.io/tpu-worker-id: "!0"}
  - expect: {aliveActors: 4}
  - killActors: leader
  - wait: 6m
