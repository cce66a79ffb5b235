# Two GPUs have 0.4 left each. The autoscaler sees 0.8, and adds no worker for an actor of 0.6.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: shares-add-up
fleet:
  pools:
    - {name: l4, machineType: g2-standard-24, nodes: 2}
knownFailures:
  - invariant: demand-served
    reason: Ray's autoscaler adds up a host's GPUs, and its raylet does not.
steps:
  - apply: ../clusters/two-gpus.yaml
  - createActors: {name: server, count: 3, resources: {GPU: 0.6}}
  - expect: {aliveActors: 2, pendingActors: 1}
  - hold: {replicas: 1, for: 30s}
