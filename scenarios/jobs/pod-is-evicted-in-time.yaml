# A pod that tolerates an unreachable node for a minute is evicted after that minute.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: pod-is-evicted-in-time
backends: [sim, hollow]
fleet:
  pools:
    - {name: l4, machineType: g2-standard-4, nodes: 2}
steps:
  - apply:
      apiVersion: batch/v1
      kind: Job
      metadata: {name: train}
      spec:
        backoffLimit: 0
        template:
          spec:
            restartPolicy: Never
            tolerations:
              - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 60}
            containers: [{name: main, image: train, resources: {limits: {nvidia.com/gpu: 1}}}]
  - expect: {kind: Pod, condition: Ready}
  - fault: {kind: node-not-ready, pod: train-*, for: 4m}
  - hold: {kind: Job, each: "!has(self.status.failed)", for: 58s}
  - expect: {kind: Job, each: has(self.status.failed), within: 10s}
