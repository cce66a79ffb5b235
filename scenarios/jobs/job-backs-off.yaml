# A Job waits 10, 20 and then 40 seconds before it replaces a pod that failed.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: job-backs-off
backends: [sim, hollow]
fleet:
  pools:
    - {name: l4, machineType: g2-standard-4, nodes: 2}
steps:
  - script: {pods: flaky-*, runFor: 1s, exitCode: 1}
  - apply:
      apiVersion: batch/v1
      kind: Job
      metadata: {name: flaky}
      spec:
        backoffLimit: 3
        template:
          spec:
            restartPolicy: Never
            containers: [{name: main, image: train, resources: {limits: {nvidia.com/gpu: 1}}}]
  - expect: {kind: Pod, where: "self.status.phase == 'Failed'", count: 1}
  - hold: {kind: Pod, count: 1, for: 8s}
  - expect: {kind: Pod, count: 2, within: 4s}
  - expect: {kind: Pod, where: "self.status.phase == 'Failed'", count: 2}
  - hold: {kind: Pod, count: 2, for: 18s}
  - expect: {kind: Pod, count: 3, within: 4s}
  - expect: {kind: Pod, where: "self.status.phase == 'Failed'", count: 3}
  - hold: {kind: Pod, count: 3, for: 38s}
  - expect: {kind: Pod, count: 4, within: 4s}
  - expect: {kind: Job, condition: Failed, within: 10s}
