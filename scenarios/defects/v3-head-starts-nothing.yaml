# The head resource of a v3 slice starts nothing, even where a slice is one host.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: v3-head-starts-nothing
knownFailures:
  - invariant: demand-served
    reason: The autoscaler's table of TPUs has no v3, though the nodes advertise the resource.
steps:
  - apply: ../clusters/v3-8.yaml
  - createActors: {name: reserver, resources: {TPU-v3-8-head: 1}}
