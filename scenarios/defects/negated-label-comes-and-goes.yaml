# An actor rules out the only group, by a label that Ray gives a worker when it joins. Workers are
# started for it all the same, idle out, and are started again.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: negated-label-comes-and-goes
knownFailures:
  - invariant: bounded-churn
    reason: Ray's autoscaler takes a new worker to have none of Ray's own labels, so a negation matches.
steps:
  - apply: ../clusters/cpu.yaml
  - createActors: {name: picky, resources: {CPU: 1}, labelSelector: {ray.io/node-group: "!cpu"}}
  - hold: {aliveActors: 0, for: 4m}
  - killActors: picky
  - expect: {pods: 0}
