# A task that loses its worker runs again, unless it has no retries.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: task-runs-again
steps:
  - apply: ../clusters/cpu.yaml
  - submitTasks: {name: patient, resources: {CPU: 0.5}, runFor: 70s}
  - submitTasks: {name: fragile, resources: {CPU: 0.5}, runFor: 10m, maxRetries: 0}
  - expect: {pods: 1, runningTasks: 2}
  - deletePods: {group: cpu}
  - expect: {runningTasks: 0, pendingTasks: 1}
  - expect: {tasks: patient, finishedTasks: 1}
  - expect: {runningTasks: 0, pendingTasks: 0, finishedTasks: 1, pods: 0}
