# A RayJob whose entrypoint takes one CPU. The annotations tell the fakes what the entrypoint does.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: batch
  annotations:
    chipless.test/run-for: "${SECONDS}s"
    chipless.test/exit-code: "${CODE}"
spec:
  submissionMode: ${MODE}
  entrypoint: sh -c 'sleep ${SECONDS}; exit ${CODE}'
  entrypointNumCpus: 1
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 30
  rayClusterSpec:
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
              resources:
                limits: {cpu: "1", memory: 4Gi}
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
                resources:
                  limits: {cpu: "1", memory: 2Gi}
