# Ray should be set up once on a new VM, however far apart the autoscaler's rounds are.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: vm-is-set-up-twice
backends: [hollow]
knownFailures:
  - invariant: busy-hosts-kept
    reason: >-
      Autoscaler v2 reads the result of a set-up from labels that only a round refreshes. If they are
      stale, it takes the set-up for failed, and restarts Ray under the work that has begun.
  - invariant: no-early-scale-down
    sideEffect: true
    reason: When the later set-ups look failed too, Ray gives the working VM up.
steps:
  - apply: ../clusters/launcher-slow-rounds.yaml
  - createActors: {name: trainer, resources: {TPU: 4}}
  - wait: 10m
