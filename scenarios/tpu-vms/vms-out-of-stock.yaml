# Ray keeps asking through a stock-out, and then gets as many VMs as the quota allows.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: vms-out-of-stock
backends: [hollow]
fleet: {quota: {google.com/tpu: 4}}
steps:
  - apply: ../clusters/launcher-v3-8.yaml
  - fault: {kind: stock-out, pool: tpu}
  - createActors: {name: trainer, count: 2, resources: {TPU: 4}}
  - hold: {replicas: 0, pendingActors: 2, for: 5m}
  - repair: {}
  - expect: {aliveActors: 1}
  - hold: {replicas: 1, pendingActors: 1, for: 5m}
