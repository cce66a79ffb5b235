# The entrypoint's CPU starts a worker. A Kubernetes Job submits it, and the cluster goes when its
# time-to-live is over.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: job-runs-and-shuts-down
variables: {MODE: K8sJobMode, SECONDS: 30, CODE: 0}
steps:
  - apply: ../clusters/ray-job.yaml
  - expect: {kind: RayJob, each: self.status.jobStatus == 'PENDING'}
  - expect: {kind: RayJob, each: self.status.jobStatus == 'RUNNING'}
  - createActors: {name: helper, cluster: batch, resources: {CPU: 1}}
  - expect: {replicas: 2, aliveActors: 1}
  - expect: {kind: RayJob, each: self.status.jobDeploymentStatus == 'Complete' && self.status.succeeded == 1}
  - expect: {kind: Job, name: batch, condition: Complete, within: 5s}
  - hold: {kind: RayCluster, count: 1, for: 20s}
  - expect: {kind: RayCluster, count: 0, within: 20s}
  - expect: {aliveActors: 0}
