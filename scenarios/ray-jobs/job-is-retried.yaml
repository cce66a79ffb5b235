# The operator submits a job that fails. Each attempt gets a new cluster.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: job-is-retried
variables: {MODE: HTTPMode, SECONDS: 5, CODE: 1}
steps:
  - apply: ../clusters/ray-job.yaml
  - patch: {kind: RayJob, name: batch, merge: {spec: {backoffLimit: 1}}}
  - expect: {kind: RayJob, each: self.status.failed == 1 && self.status.jobDeploymentStatus == 'Running'}
  - expect: {kind: RayJob, each: self.status.jobDeploymentStatus == 'Failed'}
  - expect: {kind: RayJob, each: self.status.failed == 2 && self.status.reason == 'AppFailed', within: 0s}
  - expect: {kind: RayCluster, count: 0, within: 1m}
