# The submitter fails with its head, and its Job retries. The new head knows nothing of the job, so
# it runs again, and the RayJob counts no failure.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: job-loses-its-head
variables: {MODE: K8sJobMode, SECONDS: 60, CODE: 0}
steps:
  - apply: ../clusters/ray-job.yaml
  - expect: {kind: RayJob, each: self.status.jobStatus == 'RUNNING'}
  - deletePods: {name: batch-*-head-*}
  - expect: {kind: Job, name: batch, each: self.status.failed == 1, within: 1m}
  - expect: {kind: RayJob, each: self.status.jobDeploymentStatus == 'Complete', within: 6m}
  - expect: {kind: RayJob, each: self.status.succeeded == 1 && self.status.failed == 0, within: 0s}
  - expect: {kind: RayCluster, count: 0, within: 1m}
