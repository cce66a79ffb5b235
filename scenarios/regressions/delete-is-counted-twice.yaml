# A delete that is tried again must not lower replicas again. Fixed by Ray 2.47.0.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: delete-is-counted-twice
steps:
  - apply: ../clusters/cpu-for-old-ray.yaml
  - createActors: {name: worker, count: 3, resources: {CPU: 1}}
  - expect: {readyPods: 3, aliveActors: 3}
  - fault: {kind: operator-paused}
  - killActors: [worker-0, worker-1]
  - expect: {replicas: 1}
  # Ray tries again after five minutes. One worker is still busy.
  - hold: {replicas: 1, for: 7m}
  - killActors: worker-2
  - wait: 7m
  - repair: {kind: operator-paused}
  - expect: {replicas: 0, pods: 0, within: 2m}
