# Suspension deletes the cluster, and the job starts again on a new one. There it passes its
# deadline.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: job-is-suspended-and-late
variables: {MODE: K8sJobMode, SECONDS: 3600, CODE: 0}
steps:
  - apply: ../clusters/ray-job.yaml
  - expect: {kind: RayJob, each: self.status.jobStatus == 'RUNNING'}
  - patch: {kind: RayJob, name: batch, merge: {spec: {suspend: true}}}
  - expect: {kind: RayJob, each: self.status.jobDeploymentStatus == 'Suspended'}
  - expect: {kind: Pod, count: 0}
  - patch: {kind: RayJob, name: batch, merge: {spec: {suspend: false, activeDeadlineSeconds: 45}}}
  - expect: {kind: RayJob, each: self.status.jobDeploymentStatus == 'Running'}
  - expect: {kind: RayJob, each: self.status.reason == 'DeadlineExceeded', within: 45s}
  - expect: {kind: RayCluster, count: 0, within: 1m}
  - delete: {kind: RayJob, name: batch}
