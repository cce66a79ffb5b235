# The maximum allows two workers and the fleet holds one. The second stays Pending, which is
# nobody's fault, until a lowered maximum takes it.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: fleet-runs-out
fleet:
  pools:
    - {name: p5, machineType: p5.48xlarge, nodes: 1}
steps:
  - apply: ../clusters/p5.yaml
  - createActors: {name: trainer, count: 2, resources: {GPU: 8}}
  - expect: {group: gpu, replicas: 2, pods: 2, readyPods: 1, aliveActors: 1, pendingActors: 1}
  - settle: {}
  - scale: {group: gpu, maxReplicas: 1}
  - expect: {group: gpu, replicas: 1, pods: 1, aliveActors: 1}
  - killActors: trainer
  - expect: {group: gpu, replicas: 0, pods: 0}
