# Ray must not wait for a launch that maxReplicas kept it from making. Fixed by Ray 2.61.0.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: capped-launch-is-awaited
steps:
  - apply: ../clusters/cpu-patient.yaml
  - scale: {maxReplicas: 2}
  - createActors: {name: worker, count: 2, resources: {CPU: 1}, maxRestarts: -1}
  - expect: {readyPods: 2, aliveActors: 2}
  - fault: {kind: operator-paused}
  - deletePods: {group: cpu, count: 1}
  - expect: {pods: 1, pendingActors: 1}
  # replicas is at the maximum, so the launch for the pending actor is capped.
  - wait: 1m
  - scale: {replicas: 1}
  - repair: {kind: operator-paused}
  - expect: {aliveActors: 2, within: 5m}
