# Two actors bring two v2-8 VMs from zero, and autoscaler v2 deletes them once they have been idle
# for five minutes.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: v2-8-up-and-down
backends: [hollow]
steps:
  - apply: ../clusters/launcher-v2-8.yaml
  - createActors: {name: trainer, count: 2, resources: {TPU: 4}}
  - expect: {replicas: 2, aliveActors: 2}
  - killActors: trainer
  - hold: {replicas: 2, for: 4m50s}
  - expect: {replicas: 0, nodes: 0, within: 3m}
