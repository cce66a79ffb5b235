# The autoscaler grows the group whose declared labels match. Once a worker has joined, the labels
# that Ray gives it count too.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: selectors-pick-a-group
fleet:
  pools:
    - {name: l4, machineType: g2-standard-24, nodes: 1}
steps:
  - apply: ../clusters/labelled.yaml
  - createActors: {name: careful, resources: {CPU: 1}, labelSelector: {market: "!spot"}}
  - expect: {group: steady, readyPods: 1, aliveActors: 1}
  - expect: {group: cheap, pods: 0, within: 0s}
  - createPlacementGroup:
      name: pair
      bundles: [{CPU: 1}, {CPU: 1}]
      bundleLabelSelector: [{market: spot}, {market: "in(reserved, on-demand)"}]
  - expect: {group: cheap, readyPods: 1, placedBundles: 2}
  - submitTasks:
      name: fussy
      resources: {GPU: 1}
      runFor: 5s
      labelSelector: {ray.io/accelerator-type: L4, ray.io/node-group: cheap}
  - createActors: {name: lost, resources: {GPU: 1}, labelSelector: {ray.io/accelerator-type: H100}}
  - expect: {finishedTasks: 1, aliveActors: 1, pendingActors: 1}
  - killActors: lost
