# A JobSet gets one slice for each Job, loses one to a preemption, and restarts whole.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: multislice
backends: [sim, hollow]
fleet:
  pools:
    - {name: v6e, tpu: v6e, topology: 4x4, slices: 2, spot: true}
steps:
  - script: {pods: llm-*, runFor: 1h}
  - apply: {file: ../clusters/multislice.yaml, variables: {LABELS: ""}}
  - expect: {kind: JobSet, each: "self.status.restarts == 0 && self.status.replicatedJobsStatus[0].ready == 2"}
  - fault: {kind: preemption, pod: llm-slice-1-*}
  - expect: {nodes: 4}
  - expect: {kind: JobSet, each: "self.status.restarts == 1 && self.status.replicatedJobsStatus[0].ready == 2"}
  - expect: {chipsInUse: 32, within: 0s}
  - expect: {kind: JobSet, condition: Completed, within: 2h}
  - expect: {chipsInUse: 0}
