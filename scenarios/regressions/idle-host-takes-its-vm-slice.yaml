# A slice of TPU VMs with one busy host is not deleted when its other hosts go idle.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: idle-host-takes-its-vm-slice
backends: [hollow]
steps:
  - apply: ../clusters/launcher-v6e-16.yaml
  - createActors: {name: leader, resources: {TPU-v6e-16-head: 1}}
  - expect: {replicas: 1, readyPods: 4, aliveActors: 1}
  - wait: 7m
  - expect: {replicas: 1, aliveActors: 1}
  - killActors: leader
  - expect: {replicas: 0, within: 7m}
