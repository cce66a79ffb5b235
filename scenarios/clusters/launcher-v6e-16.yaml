# A file for Ray's cluster launcher: a CPU head, and preemptible slices of four hosts.
cluster_name: demo
max_workers: 8
idle_timeout_minutes: 5
provider: {type: gcp, region: us-central1, availability_zone: us-central1-b, project_id: example}
auth: {ssh_user: ubuntu}
head_node_type: head
available_node_types:
  head:
    resources: {CPU: 2}
    node_config: {machineType: n2-standard-2}
  tpu:
    max_workers: 8
    resources: {TPU: 4}
    node_config:
      acceleratorType: v6e-16
      runtimeVersion: tpu-ubuntu2204-base
      schedulingConfig: {preemptible: true}
