# Ray picks the hosts to give up with no regard for slices, so both slices may go. Restartable
# actors then fill the one that is left or made anew.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: two-slices-lowered-max
steps:
  - apply: ../clusters/v4-16.yaml
  - createActors: {name: trainer, count: 4, resources: {TPU: 4}, maxRestarts: -1}
  - expect: {group: tpu, replicas: 2, readyPods: 4, aliveActors: 4}
  - scale: {group: tpu, maxReplicas: 1}
  - expect: {group: tpu, replicas: 1}
  - settle: {}
  - expect: {group: tpu, readyPods: 2, aliveActors: 2, pendingActors: 2, within: 0s}
