# A node type stays below its own maximum once the cluster's max_workers is reached.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: maximum-of-the-cluster
backends: [hollow]
steps:
  - apply: ../clusters/launcher-two-types.yaml
  - createActors: {name: loader, count: 2, resources: {CPU: 8}}
  - expect: {group: cpu, replicas: 2, aliveActors: 2}
  - createActors: {name: trainer, count: 2, resources: {TPU: 4}}
  - expect: {aliveActors: 3}
  - hold: {group: tpu, replicas: 1, pendingActors: 1, for: 5m}
  - killActors: loader
  - expect: {group: tpu, replicas: 2, aliveActors: 2}
