# A sidecar of the head submits the job. When it exits, the head is no longer Ready.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: sidecar-submits-the-job
variables: {MODE: SidecarMode, SECONDS: 30, CODE: 0}
steps:
  - apply: ../clusters/ray-job.yaml
  - expect: {kind: RayJob, each: self.status.jobStatus == 'RUNNING'}
  - expect: {kind: RayJob, each: self.status.jobDeploymentStatus == 'Complete'}
  - expect: {kind: Pod, name: batch-*-head-*, each: "self.status.phase == 'Running'", within: 0s}
  - expect: {kind: RayCluster, count: 0, within: 1m}
