# Work that fits on the CPU head starts no VM. Work that needs TPUs starts one.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: cpu-head-tpu-workers
backends: [hollow]
steps:
  - apply: ../clusters/launcher-v3-8.yaml
  - createActors: {name: driver, resources: {CPU: 1}}
  - expect: {aliveActors: 1}
  - hold: {replicas: 0, for: 2m}
  - createActors: {name: trainer, resources: {TPU: 4}}
  - expect: {replicas: 1, aliveActors: 2, allocatableChips: 4}
