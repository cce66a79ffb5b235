# request_resources keeps one host of a slice. The other idles out, and takes the first with it.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: requested-host-loses-its-slice
knownFailures:
  - invariant: needed-hosts-kept
    reason: Ray judges idleness per host, and KubeRay deletes per replica.
steps:
  - apply: ../clusters/v4-16.yaml
  - requestResources: {count: 2, resources: {TPU: 4}}
  - expect: {readyPods: 2}
  - requestResources: {count: 1, resources: {TPU: 4}}
  - expect: {pods: 0}
  - requestResources: {}
