# A RayService whose replicas take one CPU each, and the code that they run on kind.
apiVersion: v1
kind: ConfigMap
metadata:
  name: app
data:
  model.py: |
    from ray import serve

    @serve.deployment
    class Model:
        def __call__(self):
            return "ok"

    app = Model.bind()
---
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: api
spec:
  serveConfigV2: |
    applications:
      - name: model
        import_path: model:app
        deployments:
          - {name: Model, num_replicas: ${REPLICAS}, ray_actor_options: {num_cpus: 1}}
  rayClusterDeletionDelaySeconds: 30
  rayClusterConfig:
    rayVersion: "2.61.0"
    enableInTreeAutoscaling: true
    autoscalerOptions:
      version: v2
      idleTimeoutSeconds: 10
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          containers:
            - name: ray-head
              image: rayproject/ray:2.61.0
              env: &env
                - {name: PYTHONPATH, value: /app}
                - {name: RELEASE, value: "${RELEASE}"}
              volumeMounts: &mounts
                - {name: app, mountPath: /app}
              resources:
                limits: {cpu: "1", memory: 4Gi}
          volumes: &volumes
            - {name: app, configMap: {name: app}}
    workerGroupSpecs:
      - groupName: cpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 3
        template:
          spec:
            containers:
              - name: ray-worker
                image: rayproject/ray:2.61.0
                env: *env
                volumeMounts: *mounts
                resources:
                  limits: {cpu: "1", memory: 2Gi}
            volumes: *volumes
