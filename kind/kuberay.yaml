# The KubeRay operator. Its CRDs and its ClusterRole are KubeRay's own files, applied first.
# chipless fills in the words in capitals.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kuberay-operator
  namespace: chipless-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kuberay-operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: OPERATOR_ROLE}
subjects:
  - {kind: ServiceAccount, name: kuberay-operator, namespace: chipless-system}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kuberay-operator
  namespace: chipless-system
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: kuberay-operator}
  template:
    metadata:
      labels: {app.kubernetes.io/name: kuberay-operator}
    spec:
      serviceAccountName: kuberay-operator
      nodeSelector: {chipless.test/host: system}
      containers:
        - name: operator
          image: OPERATOR_IMAGE
          imagePullPolicy: IfNotPresent
          command: [/manager]
          args: [--enable-leader-election=false, FEATURE_GATES]
          readinessProbe:
            httpGet: {path: /readyz, port: 8082}
            periodSeconds: 1
