# An MPIJob is sized from what the nodes report, lands one worker on each, and completes.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: nccl-on-eks
backends: [hollow]
fleet:
  pools:
    - {name: p5, machineType: p5.48xlarge, nodes: 3}
variables:
  NODES: {nodes: count}
  GPUS: {nodes: gpus}
  GPUS_PER_NODE: {nodes: gpusPerNode}
  EFA_PER_NODE: {nodes: efaPerNode}
invariants:
  - name: one-worker-to-a-node
    always:
      kind: Pod
      name: all-reduce-worker-*
      where: has(self.spec.nodeName)
      that: objects.all(a, objects.exists_one(b, a.spec.nodeName == b.spec.nodeName))
steps:
  - script: {pods: all-reduce-launcher-*, runFor: 5m}
  - apply: ../clusters/all-reduce.yaml
  - expect:
      kind: Pod
      name: all-reduce-worker-*
      count: 3
      condition: Ready
      each: self.spec.containers[0].resources.limits['vpc.amazonaws.com/efa'] == '32'
  - expect: {chipsInUse: 24, within: 0s}
  - expect: {kind: MPIJob, condition: Succeeded, each: self.spec.slotsPerWorker == 8}
  - expect: {chipsInUse: 0}
