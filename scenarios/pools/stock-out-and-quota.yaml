# A pool gets nothing during a stock-out, and then only what the quota allows.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: stock-out-and-quota
backends: [sim, hollow]
fleet:
  quota: {google.com/tpu: 8}
  pools:
    - {name: v4, tpu: v4, topology: 2x2x2, slices: 0}
steps:
  - fault: {kind: stock-out, pool: v4}
  - resize: {pool: v4, slices: 2}
  - hold: {nodes: 0, for: 10m}
  - repair: {kind: stock-out}
  - expect: {nodes: 2, allocatableChips: 8}
  - hold: {nodes: 2, for: 10m}
