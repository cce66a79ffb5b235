# The pods of KubeRay's fake-TPU test select these shapes. They ask Kubernetes for no TPUs, so
# nothing makes them tolerate GKE's taint.
apiVersion: chipless.test/v1
kind: Fleet
pools:
  - {name: v4, tpu: v4, topology: 2x2x1, slices: 1, providerTaints: false}
  - {name: v6e, tpu: v6e, topology: 4x4, slices: 1, providerTaints: false}
