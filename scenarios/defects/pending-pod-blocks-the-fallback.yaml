# There are no L4 machines to be had. H100 machines stand free, and the actor waits all the same.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: pending-pod-blocks-the-fallback
fleet:
  pools:
    - {name: a3, machineType: a3-highgpu-8g, nodes: 8}
knownFailures:
  - invariant: demand-served
    reason: Ray counts on a pod that fits on no node for an hour, and then asks for the same again.
steps:
  - apply: ../clusters/l4-or-h100.yaml
  - createActors: {name: model, resources: {GPU: 1}}
  - expect: {group: l4, pods: 1}
  - hold: {group: h100, pods: 0, pendingActors: 1, for: 30m}
