# Two nodes of four GPUs, under one of training-runtimes.yaml.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: ${NAME}
spec:
  suspend: ${SUSPEND}
  activeDeadlineSeconds: ${DEADLINE}
  runtimeRef: {kind: TrainingRuntime, name: "${RUNTIME}"}
  trainer:
    numNodes: 2
    command: [python, train.py]
    resourcesPerNode:
      limits: {nvidia.com/gpu: 4}
