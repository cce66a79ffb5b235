# An NCCL benchmark with one worker on each node, which takes all of its GPUs and EFA devices.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: all-reduce
spec:
  slotsPerWorker: ${GPUS_PER_NODE}
  runPolicy: {cleanPodPolicy: Running}
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      template:
        spec:
          containers:
            - name: launcher
              image: nccl-tests
              command: [mpirun, -np, "${GPUS}", all_reduce_perf]
    Worker:
      replicas: ${NODES}
      template:
        spec:
          containers:
            - name: worker
              image: nccl-tests
              resources:
                limits:
                  nvidia.com/gpu: ${GPUS_PER_NODE}
                  vpc.amazonaws.com/efa: ${EFA_PER_NODE}
