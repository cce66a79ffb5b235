# A new head knows nothing of the job, so the RayJob fails.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: job-loses-its-head
variables: {MODE: K8sJobMode, SECONDS: 3600, CODE: 0}
steps:
  - apply: ../clusters/ray-job.yaml
  - expect: {kind: RayJob, each: self.status.jobStatus == 'RUNNING'}
  - deletePods: {name: batch-*-head-*}
  - expect: {kind: RayJob, each: self.status.jobDeploymentStatus == 'Failed', within: 3m}
  - expect: {kind: RayCluster, count: 0, within: 1m}
