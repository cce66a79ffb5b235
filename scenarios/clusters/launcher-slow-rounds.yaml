# A file for Ray's cluster launcher, whose autoscaler runs a round only once a minute.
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
    max_workers: 2
    resources: {TPU: 4}
    node_config: {acceleratorType: v3-8, runtimeVersion: tpu-ubuntu2204-base}
head_start_ray_commands:
  - AUTOSCALER_UPDATE_INTERVAL_S=60 ray start --head --autoscaling-config=~/ray_bootstrap_config.yaml
