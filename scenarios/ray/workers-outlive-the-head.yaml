# With Redis behind the GCS, workers, detached actors and placement groups survive a new head.
# Tasks end with their driver, which ran in the old one.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: workers-outlive-the-head
steps:
  - apply: ../clusters/redis.yaml
  - expect: {kind: Deployment, name: redis, condition: Available}
  - apply: ../clusters/fault-tolerant.yaml
  - createActors: {name: keeper, resources: {CPU: 0.25}}
  - createPlacementGroup: {name: held, resources: {CPU: 0.25}}
  - submitTasks: {name: errand, resources: {CPU: 0.25}, runFor: 1h}
  - expect: {readyPods: 1, aliveActors: 1, placedBundles: 1, runningTasks: 1}
  - deletePods: {name: demo-head-*}
  - expect: {runningTasks: 0}
  - hold: {pods: 1, aliveActors: 1, placedBundles: 1, for: 90s}
  - createActors: {name: newcomer, resources: {CPU: 1}}
  - expect: {readyPods: 2, aliveActors: 2}
  - killActors: keeper
  - removePlacementGroup: held
  - expect: {pods: 1, aliveActors: 1}
