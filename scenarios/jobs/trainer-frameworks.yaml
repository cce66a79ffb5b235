# A TrainJob for each framework goes active, and then Complete.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: trainer-frameworks
backends: [hollow]
fleet:
  pools:
    - {name: a3, machineType: a3-highgpu-8g, nodes: 5}
variables: {RUNTIME: torch, SUSPEND: false, DEADLINE: 86400}
steps:
  - apply: ../clusters/training-runtimes.yaml
  - script: {pods: "*", runFor: 5m}
  # These only wait for their launcher.
  - script: {pods: deepspeed-node-*}
  - apply: {file: ../clusters/train-job.yaml, variables: {NAME: torch, RUNTIME: torch}}
  - apply: {file: ../clusters/train-job.yaml, variables: {NAME: deepspeed, RUNTIME: deepspeed}}
  - apply: {file: ../clusters/train-job.yaml, variables: {NAME: jax, RUNTIME: jax}}
  - apply: {file: ../clusters/train-job.yaml, variables: {NAME: xgboost, RUNTIME: xgboost}}
  - apply: {file: ../clusters/train-job.yaml, variables: {NAME: flux, RUNTIME: flux}}
  - expect:
      kind: TrainJob
      count: 5
      each: self.status.jobsStatus.all(job, job.active == 1)
  - expect: {chipsInUse: 40}
  - expect: {kind: TrainJob, count: 5, condition: Complete}
  - expect: {chipsInUse: 0}
