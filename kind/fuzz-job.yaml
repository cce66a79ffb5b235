# Spreads `chipless fuzz` over a cluster. Make the image from kind/Dockerfile, and keep the three
# counts of shards the same. A shard with a finding fails, and its log has the scenario.
apiVersion: batch/v1
kind: Job
metadata:
  name: chipless-fuzz
spec:
  completionMode: Indexed
  completions: 8
  parallelism: 8
  backoffLimitPerIndex: 0
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext: {runAsUser: 65534, runAsNonRoot: true}
      containers:
        - name: fuzz
          image: chipless
          args: [fuzz, "--shard=$(JOB_COMPLETION_INDEX)/8", --for=10m, --out=-]
          resources:
            requests: {cpu: 1, memory: 256Mi}
