# While a plugin refuses every pod, the slice cannot come up. Afterwards it does.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: allocate-fails
fleet:
  pools:
    - {name: v4, tpu: v4, topology: 2x2x2, slices: 1}
steps:
  - apply: ../clusters/v4-16.yaml
  - fault: {kind: allocate-fails, host: v4-0-0}
  - scale: {minReplicas: 1, maxReplicas: 1}
  - expect: {kind: Pod, where: "self.status.phase == 'Failed'", that: "size(objects) > 0"}
  - repair: {}
  - expect: {readyPods: 2}
