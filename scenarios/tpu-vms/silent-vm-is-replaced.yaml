# A VM whose host is down is deleted and replaced, and `ray down` then leaves nothing.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: silent-vm-is-replaced
backends: [hollow]
steps:
  - apply: ../clusters/launcher-v3-8.yaml
  - createActors: {name: trainer, resources: {TPU: 4}, maxRestarts: -1}
  - expect: {aliveActors: 1}
  - settle: {}
  - fault: {kind: node-not-ready, host: tpu-0}
  - expect: {pendingActors: 1}
  - expect: {aliveActors: 1}
  - delete: {kind: RayCluster, name: demo}
  - expect: {nodes: 0}
