# Without RayMultiHostIndexing, a slice that replicas no longer counts is neither mended nor removed
# when it loses a host.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: surplus-loses-a-host
stack:
  featureGates: {RayMultiHostIndexing: false}
knownFailures:
  - invariant: whole-replicas
    reason: KubeRay only counts pods.
steps:
  - apply: ../clusters/v6e-16.yaml
  - createActors: {name: trainer, count: 4, resources: {TPU: 4}}
  - expect: {readyPods: 4, aliveActors: 4}
  - scale: {replicas: 0}
  - deletePods: {group: tpu, count: 1}
  - expect: {pods: 3, aliveActors: 3}
