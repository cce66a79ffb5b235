# The kubelet ends a pod at the pod's own deadline, and its Job counts that as a failure.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: pod-misses-its-deadline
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
            activeDeadlineSeconds: 600
            containers: [{name: main, image: train, resources: {limits: {nvidia.com/gpu: 1}}}]
  - expect: {chipsInUse: 1}
  - hold: {chipsInUse: 1, for: 9m55s}
  - expect: {kind: Pod, each: "self.status.phase == 'Failed'", within: 10s}
  - expect: {kind: Job, condition: Failed, within: 5s}
