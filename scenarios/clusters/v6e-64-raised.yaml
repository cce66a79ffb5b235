# One TPU v6e slice of sixteen hosts, which the autoscaler may ask for all at once.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: demo
spec:
  rayVersion: "2.61.0"
  enableInTreeAutoscaling: true
  autoscalerOptions:
    version: v2
    env: [{name: AUTOSCALER_MAX_CONCURRENT_LAUNCHES, value: "16"}]
    idleTimeoutSeconds: 300
  headGroupSpec:
    rayStartParams: {num-cpus: "0"}
    template:
      spec:
        containers:
          - name: ray-head
            image: rayproject/ray:2.61.0
            resources:
              limits: {cpu: "4", memory: 16Gi}
  workerGroupSpecs:
    - groupName: tpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 1
      numOfHosts: 16
      rayStartParams: {}
      template:
        spec:
          nodeSelector:
            cloud.google.com/gke-tpu-accelerator: tpu-v6e-slice
            cloud.google.com/gke-tpu-topology: 8x8
          containers:
            - name: ray-worker
              image: rayproject/ray:2.61.0
              resources:
                limits: {cpu: "24", memory: 200G, google.com/tpu: "4"}
