# The job ends before its worker is Ready. A head whose sidecar has exited is not Ready either, so
# the cluster never is, and the RayJob keeps it for ever.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: sidecar-ends-too-early
invariants:
  - name: job-ends
    settled: {kind: RayJob, each: "self.status.jobDeploymentStatus == 'Complete'"}
knownFailures:
  - invariant: job-ends
    reason: KubeRay looks at the job only after the cluster has been ready.
steps:
  - apply:
      apiVersion: ray.io/v1
      kind: RayJob
      metadata:
        name: brief
        annotations: {chipless.test/run-for: 1s}
      spec:
        submissionMode: SidecarMode
        entrypoint: sleep 1
        shutdownAfterJobFinishes: true
        rayClusterSpec:
          rayVersion: "2.61.0"
          headGroupSpec:
            template:
              spec:
                containers:
                  - name: ray-head
                    image: rayproject/ray:2.61.0
                    resources: &resources
                      limits: {cpu: "1", memory: 4Gi}
          workerGroupSpecs:
            - groupName: cpu
              replicas: 1
              template:
                spec:
                  containers:
                    - name: ray-worker
                      image: rayproject/ray:2.61.0
                      resources: *resources
                      readinessProbe: {exec: {command: ["true"]}, initialDelaySeconds: 150}
  - expect: {readyPods: 1}
  - hold: {kind: RayJob, each: self.status.jobDeploymentStatus == 'Initializing', for: 3m}
