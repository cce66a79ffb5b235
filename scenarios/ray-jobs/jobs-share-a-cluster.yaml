# Two RayJobs select one RayCluster. A user submits the first by hand. The second is deleted, which
# stops its job.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: jobs-share-a-cluster
backends: [sim, hollow]
steps:
  - apply: ../clusters/cpu.yaml
  - script: {entrypoint: "*explore.py", stoppedAfter: 1m}
  - apply:
      apiVersion: ray.io/v1
      kind: RayJob
      metadata: {name: by-hand}
      spec:
        clusterSelector: {ray.io/cluster: demo}
        submissionMode: InteractiveMode
        entrypoint: python explore.py
  - apply:
      apiVersion: ray.io/v1
      kind: RayJob
      metadata: {name: endless}
      spec:
        clusterSelector: {ray.io/cluster: demo}
        entrypoint: python listen.py
        entrypointNumCpus: 1
  - expect: {kind: RayJob, name: by-hand, each: self.status.jobDeploymentStatus == 'Waiting'}
  - patch: {kind: RayJob, name: by-hand, merge: {spec: {jobId: mine}}}
  - expect: {kind: RayJob, count: 2, each: self.status.jobStatus == 'RUNNING'}
  - expect: {kind: RayJob, name: by-hand, each: self.status.jobStatus == 'STOPPED' && self.status.jobDeploymentStatus == 'Complete'}
  - hold: {readyPods: 1, for: 1m}
  - delete: {kind: RayJob, name: endless}
  - expect: {replicas: 0, pods: 0, within: 1m}
