# Without RayMultiHostIndexing the busy host survives its idle sibling, as half a slice that
# replicas no longer counts.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: stranded-host
stack:
  featureGates: {RayMultiHostIndexing: false}
fleet:
  pools:
    - {name: v4, tpu: v4, topology: 2x2x2, slices: 1}
knownFailures:
  - invariant: pods-match-replicas
    reason: Ray lowers replicas for one host, and KubeRay deletes only the pods that it names.
steps:
  - apply: ../clusters/v4-16.yaml
  - createActors: {name: trainer, count: 2, resources: {TPU: 4}}
  - expect: {group: tpu, replicas: 1, readyPods: 2, aliveActors: 2}
  - killActors: trainer-1
  - expect: {group: tpu, replicas: 0, pods: 1, aliveActors: 1}
