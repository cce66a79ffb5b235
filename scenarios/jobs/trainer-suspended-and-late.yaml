# A suspended TrainJob holds no devices. One past its deadline fails, and frees them.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: trainer-suspended-and-late
backends: [hollow, kind]
fleet:
  pools:
    - {name: a3, machineType: a3-highgpu-8g, nodes: 1}
variables: {RUNTIME: torch, SUSPEND: false, DEADLINE: 86400}
steps:
  - apply: ../clusters/training-runtimes.yaml
  - apply: {file: ../clusters/train-job.yaml, variables: {NAME: held, SUSPEND: true}}
  - expect: {kind: TrainJob, name: held, condition: Suspended}
  - hold: {chipsInUse: 0, for: 10m}
  - patch: {kind: TrainJob, name: held, merge: {spec: {suspend: false}}}
  - expect: {chipsInUse: 8}
  - delete: {kind: TrainJob, name: held}
  - expect: {chipsInUse: 0}
  # Trainer counts this on the real clock.
  - apply: {file: ../clusters/train-job.yaml, variables: {NAME: late, DEADLINE: 15}}
  - expect: {chipsInUse: 8}
  - expect:
      kind: TrainJob
      name: late
      each: self.status.conditions.exists(it, it.type == 'Failed' && it.reason == 'DeadlineExceeded')
  - expect: {chipsInUse: 0}
