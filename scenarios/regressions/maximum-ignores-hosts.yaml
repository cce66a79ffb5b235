# The second host of a legal slice is not over the maximum. Fixed in Ray 2.43.0.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: maximum-ignores-hosts
backends: [hollow, kind]
steps:
  - apply: ../clusters/v4-16-v1.yaml
  - scale: {group: tpu, replicas: 1, minReplicas: 1, maxReplicas: 1}
  - expect: {group: tpu, readyPods: 2}
  - hold: {group: tpu, readyPods: 2, for: 2m}
