# Ray learns a GPU's type from the driver, so an actor can ask for that type. The autoscaler does not
# know it, so the group is kept at one worker.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: actor-wants-an-l4
fleet:
  pools:
    - {name: l4, machineType: g2-standard-24, nodes: 1}
steps:
  - apply: ../clusters/gpu.yaml
  - scale: {minReplicas: 1, replicas: 1}
  - expect: {readyPods: 1, chipsInUse: 1}
  - createActors: {name: fussy, resources: {GPU: 1, "accelerator_type:H100": 0.001}}
  - createActors: {name: server, resources: {GPU: 1, "accelerator_type:L4": 0.001}}
  - expect: {aliveActors: 1, pendingActors: 1}
  - killActors: fussy
  - hold: {aliveActors: 1, pendingActors: 0, for: 10s}
