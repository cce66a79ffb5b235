# A Job that needs two hours fails at its deadline of ten minutes, and not before.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: job-misses-its-deadline
backends: [sim, hollow]
fleet:
  pools:
    - {name: l4, machineType: g2-standard-4, nodes: 2}
steps:
  - script: {pods: train-*, runFor: 2h}
  - apply:
      apiVersion: batch/v1
      kind: Job
      metadata: {name: train}
      spec:
        activeDeadlineSeconds: 600
        template:
          spec:
            restartPolicy: Never
            containers: [{name: main, image: train, resources: {limits: {nvidia.com/gpu: 1}}}]
  - hold: {kind: Job, each: "!has(self.status.conditions)", for: 9m55s}
  - expect:
      kind: Job
      condition: Failed
      each: self.status.conditions.all(it, it.reason == 'DeadlineExceeded')
      within: 15s
  - expect: {chipsInUse: 0, within: 0s}
