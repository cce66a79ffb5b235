# One actor of four is killed. Its host goes idle and takes the slice with it. The other three
# restart, become demand again, and are too few to bring a slice back.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: one-of-four-killed
knownFailures:
  - invariant: busy-hosts-kept
    reason: Ray judges idleness per host, and KubeRay deletes per replica.
  - invariant: demand-served
    reason: Ray rounds each launch down to whole replicas, and three hosts round down to none.
steps:
  - apply: ../clusters/v5p-32.yaml
  - createActors: {name: trainer, count: 4, resources: {TPU: 4}, maxRestarts: -1}
  - expect: {group: tpu, replicas: 1, readyPods: 4, aliveActors: 4}
  - killActors: trainer-0
  - expect: {group: tpu, replicas: 0, pods: 0, aliveActors: 0, pendingActors: 3}
