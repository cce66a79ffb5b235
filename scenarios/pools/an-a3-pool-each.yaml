# The pipelines of shared-a3-pool, each with a pool of its own.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: an-a3-pool-each
backends: [sim, hollow]
fleet:
  pools:
    - {name: a3-first, machineType: a3-highgpu-8g, nodes: 0}
    - {name: a3-second, machineType: a3-highgpu-8g, nodes: 0}
steps:
  - resize: {pool: a3-first, nodes: 2}
  - expect: {pool: a3-first, readyNodes: 2}
  - apply: {file: ../clusters/a3-job.yaml, variables: {NAME: first, POOL: a3-first}}
  - wait: 10m
  - resize: {pool: a3-second, nodes: 2}
  - expect: {pool: a3-second, readyNodes: 2}
  - apply: {file: ../clusters/a3-job.yaml, variables: {NAME: second, POOL: a3-second}}
  - expect: {chipsInUse: 16}
  - expect: {kind: Job, name: first, condition: Complete, within: 20m}
  - resize: {pool: a3-first, nodes: 0}
  - expect: {kind: Job, name: second, condition: Complete, within: 20m}
  - resize: {pool: a3-second, nodes: 0}
  - expect: {nodes: 0}
