# With AUTOSCALER_MAX_CONCURRENT_LAUNCHES at numOfHosts or more, a large slice comes and goes.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: raised-launch-limit
steps:
  - apply: ../clusters/v6e-64-raised.yaml
  - createActors: {name: trainer, count: 16, resources: {TPU: 4}}
  - expect: {group: tpu, replicas: 1, readyPods: 16, aliveActors: 16}
  - killActors: trainer
  - expect: {group: tpu, replicas: 0, pods: 0}
