# Two pipelines each resize one H100 pool to 2, run a job, and resize it to 0. They overlap, so the
# first takes the nodes from under the second.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: shared-a3-pool
backends: [sim, hollow]
fleet:
  pools:
    - {name: a3, machineType: a3-highgpu-8g, nodes: 0}
knownFailures:
  - invariant: busy-nodes-kept
    reason: Each pipeline takes the pool for its own.
steps:
  - resize: {pool: a3, nodes: 2}
  - expect: {pool: a3, readyNodes: 2}
  - apply: {file: ../clusters/a3-job.yaml, variables: {NAME: first, POOL: a3}}
  - wait: 10m
  - resize: {pool: a3, nodes: 2}
  - expect: {pool: a3, readyNodes: 2}
  - apply: {file: ../clusters/a3-job.yaml, variables: {NAME: second, POOL: a3}}
  - expect: {chipsInUse: 16}
  - expect: {kind: Job, name: first, condition: Complete, within: 20m}
  - resize: {pool: a3, nodes: 0}
  - expect: {kind: Job, name: second, condition: Failed, within: 20m}
  - resize: {pool: a3, nodes: 0}
  - expect: {nodes: 0}
