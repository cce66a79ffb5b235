# Told to go down to one slice, Ray keeps half of each.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: slices-split-by-maximum
stack:
  featureGates: {RayMultiHostIndexing: false}
knownFailures:
  - invariant: whole-replicas
    reason: Ray picks the hosts to give up one by one, with no regard for slices.
steps:
  - apply: ../clusters/v4-16.yaml
  - scale: {minReplicas: 2}
  - expect: {readyPods: 4}
  # Every host of a slice offers a resource that is named after it.
  - createActors: {name: left, resources: {TPU: 4, tpu-0: 1}}
  - createActors: {name: right, resources: {TPU: 4, tpu-1: 1}}
  - expect: {aliveActors: 2}
  # A round reads the load before the maximum, so it could take a newly busy host for an idle one.
  - settle: {}
  - scale: {minReplicas: 1, maxReplicas: 1}
  - expect: {replicas: 1, pods: 2, aliveActors: 2}
