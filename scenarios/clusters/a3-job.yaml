# One pipeline's training job, on two H100 machines of its pool.
apiVersion: batch/v1
kind: Job
metadata:
  name: ${NAME}
spec:
  parallelism: 2
  completions: 2
  completionMode: Indexed
  backoffLimit: 0
  template:
    metadata:
      annotations: {chipless.test/run-for: 20m}
    spec:
      restartPolicy: Never
      nodeSelector: {cloud.google.com/gke-nodepool: "${POOL}"}
      containers:
        - name: train
          image: train
          resources:
            limits: {nvidia.com/gpu: 4}
