# Under autoscaler v1, demand for one slice of two hosts brings up two slices.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: v1-doubles-the-slices
backends: [hollow, kind]
knownFailures:
  - invariant: no-overprovision
    reason: Autoscaler v1 writes a number of hosts as the number of replicas.
steps:
  - apply: ../clusters/v4-16-v1.yaml
  - createActors: {name: trainer, count: 2, resources: {TPU: 4}}
  - expect: {group: tpu, replicas: 2, pods: 4}
  # The spare slice would soon go idle, and take part in other defects.
  - scale: {group: tpu, minReplicas: 2}
