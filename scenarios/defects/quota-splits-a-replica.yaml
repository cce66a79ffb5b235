# A quota has room for one host of a two-host replica. KubeRay creates that host, deletes it as
# incomplete, and creates it again, for ever.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: quota-splits-a-replica
backends: [hollow, kind]
fleet:
  pools:
    - {name: v4, tpu: v4, topology: 2x2x2, slices: 1}
knownFailures:
  - invariant: bounded-churn
    reason: KubeRay does not back off when it can create only a part of a replica.
steps:
  - apply:
      apiVersion: v1
      kind: ResourceQuota
      metadata: {name: tpus}
      spec: {hard: {requests.google.com/tpu: "4"}}
  - apply: ../clusters/v4-16.yaml
  - scale: {replicas: 1}
  - wait: 1m
  # Without the quota the loop ends, so that the cluster can settle.
  - delete: {kind: ResourceQuota, name: tpus}
  - expect: {readyPods: 2}
