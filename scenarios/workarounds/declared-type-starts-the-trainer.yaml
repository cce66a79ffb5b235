# A group that declares its accelerator_type resource grows from zero for JaxTrainer.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: declared-type-starts-the-trainer
fleet:
  pools:
    - {name: v4, tpu: v4, topology: 2x2x2, slices: 1}
steps:
  - apply: ../clusters/v4-16-declared.yaml
  - startJaxTrainer: {name: train, tpu: v4, topology: 2x2x2}
  - expect: {readyPods: 2, placementGroup: train, placedBundles: 2}
  - hold: {replicas: 1, placedBundles: 3, for: 1m}
  - removePlacementGroup: train
  - expect: {placedBundles: 0, replicas: 0, pods: 0, within: 2m}
