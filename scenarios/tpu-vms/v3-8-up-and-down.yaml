# Two actors bring two v3-8 VMs from zero, and autoscaler v1 deletes them once they have been idle
# for five minutes.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: v3-8-up-and-down
backends: [hollow]
stack: {autoscaler: v1}
steps:
  - apply: ../clusters/launcher-v3-8.yaml
  - createActors: {name: trainer, count: 2, resources: {TPU: 4}}
  - expect: {replicas: 2, aliveActors: 2}
  - killActors: trainer
  - hold: {replicas: 2, for: 4m50s}
  - expect: {replicas: 0, nodes: 0, within: 3m}
