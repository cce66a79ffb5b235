# A Deployment runs as many pods as there are GPUs for, and its pool grows for the rest.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: deployment-outgrows-its-pool
backends: [sim, hollow]
fleet:
  pools:
    - {name: l4, machineType: g2-standard-4, nodes: 1, autoscale: {min: 1, max: 2}}
steps:
  - apply:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: serve}
      spec:
        selector: {matchLabels: {app: serve}}
        template:
          metadata: {labels: {app: serve}}
          spec:
            containers: [{name: main, image: serve, resources: {limits: {nvidia.com/gpu: 1}}}]
  - expect: {kind: Deployment, condition: Available}
  - patch: {kind: Deployment, name: serve, merge: {spec: {replicas: 3}}}
  - expect: {kind: Deployment, each: "self.status.replicas == 3 && self.status.readyReplicas == 2"}
  - hold: {nodes: 2, chipsInUse: 2, for: 15m}
  - delete: {kind: Deployment, name: serve}
  - expect: {nodes: 1, chipsInUse: 0, within: 12m}
