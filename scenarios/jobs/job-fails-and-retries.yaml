# A Job replaces a pod that fails, and gives up at its backoffLimit.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: job-fails-and-retries
backends: [sim, hollow]
fleet:
  pools:
    - {name: l4, machineType: g2-standard-4, nodes: 2}
steps:
  - script: {pods: flaky-*, runFor: 2m, exitCode: 1}
  - apply:
      apiVersion: batch/v1
      kind: Job
      metadata: {name: flaky}
      spec:
        backoffLimit: 1
        template:
          spec:
            restartPolicy: Never
            containers: [{name: main, image: train, resources: {limits: {nvidia.com/gpu: 1}}}]
  - expect: {kind: Job, each: "has(self.status.active) && self.status.failed == 1"}
  - expect:
      kind: Job
      condition: Failed
      each: self.status.failed == 2 && self.status.conditions.all(it, it.reason == 'BackoffLimitExceeded')
  - expect: {kind: Pod, count: 2, each: "self.status.phase == 'Failed'"}
