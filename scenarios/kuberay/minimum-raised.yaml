# A higher minimum adds workers by itself, and demand adds more on top.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: minimum-raised
steps:
  - apply: ../clusters/cpu.yaml
  - scale: {replicas: 1}
  - expect: {pods: 1}
  - scale: {minReplicas: 2}
  - expect: {readyPods: 2}
  - createActors: {name: actor, resources: {CPU: 1}, count: 3}
  - expect: {replicas: 3, readyPods: 3, aliveActors: 3}
