# Each replica of a deployment starts a worker, and that worker is Ready only while it has one.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: replicas-are-demand
variables: {RELEASE: one}
steps:
  - apply: {file: ../clusters/ray-service.yaml, variables: {REPLICAS: 2}}
  - expect: {kind: RayService, condition: Ready, each: self.status.numServeEndpoints == 3}
  - expect: {cluster: api, replicas: 2, readyPods: 2, within: 5s}
  - createActors: {name: bystander, cluster: api, resources: {CPU: 1}}
  - expect: {pods: 3, aliveActors: 1}
  - hold: {pods: 3, readyPods: 2, for: 30s}
  - killActors: bystander
  - apply: {file: ../clusters/ray-service.yaml, variables: {REPLICAS: 1}}
  - expect: {replicas: 1, pods: 1, readyPods: 1, within: 3m}
