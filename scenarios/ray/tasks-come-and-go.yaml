# Tasks grow the cluster to its maximum, take turns on it, and leave it idle.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: tasks-come-and-go
steps:
  - apply: ../clusters/cpu.yaml
  - submitTasks: {name: batch, count: 5, resources: {CPU: 1}, runFor: 30s}
  - expect: {replicas: 3, runningTasks: 3, pendingTasks: 2}
  - expect: {finishedTasks: 5}
  - expect: {replicas: 0, pods: 0, within: 2m}
