# A node type stops at its max_workers, and follows that setting when it is changed.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: maximum-of-a-type
backends: [hollow]
steps:
  - apply: ../clusters/launcher-v3-8.yaml
  - createActors: {name: trainer, count: 3, resources: {TPU: 4}}
  - expect: {aliveActors: 2}
  - hold: {replicas: 2, pendingActors: 1, for: 5m}
  - scale: {maxReplicas: 3}
  - expect: {replicas: 3, aliveActors: 3}
  - scale: {maxReplicas: 1}
  - expect: {replicas: 1, aliveActors: 1}
