# The device plugin. `chipless manifests` prints this with its image and its fleet filled in.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: chipless-plugin
  namespace: chipless-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: chipless-plugin
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch, patch]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]} # for the utilization of GPUs
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: chipless-plugin
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: chipless-plugin}
subjects:
  - {kind: ServiceAccount, name: chipless-plugin, namespace: chipless-system}
---
# RBAC cannot say "only its own node, and only if that is opted in". This does.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: chipless-plugin
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes, nodes/status]}
  matchConditions:
    - name: by-the-plugin
      expression: request.userInfo.username == 'system:serviceaccount:chipless-system:chipless-plugin'
  validations:
    - message: the chipless plugin may change only its own node, and only if that is opted in
      expression: >-
        'chipless.test/host' in oldObject.metadata.labels &&
        request.userInfo.extra[?'authentication.kubernetes.io/node-name'].orValue([]) == [object.metadata.name]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: chipless-plugin
spec:
  policyName: chipless-plugin
  validationActions: [Deny]
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: chipless-plugin
  namespace: chipless-system
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: chipless-plugin}
  template:
    metadata:
      labels: {app.kubernetes.io/name: chipless-plugin}
      annotations: {chipless.test/settings: "SETTINGS_DIGEST"}
    spec:
      serviceAccountName: chipless-plugin
      priorityClassName: system-node-critical
      tolerations: [{operator: Exists}]
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: [{key: chipless.test/host, operator: Exists}]
      containers:
        - name: plugin
          image: "PLUGIN_IMAGE"
          imagePullPolicy: IfNotPresent
          args: [plugin, --fleet=/etc/chipless/fleet.json, "--listen=0.0.0.0:2112"]
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          ports: [{name: http, containerPort: 2112}]
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
            failureThreshold: 6
          resources:
            requests: {cpu: 10m, memory: 16Mi}
          securityContext:
            runAsUser: 0 # the kubelet's folders belong to root
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: settings, mountPath: /etc/chipless, readOnly: true}
            - {name: device-plugins, mountPath: /var/lib/kubelet/device-plugins}
            - {name: pod-resources, mountPath: /var/lib/kubelet/pod-resources, readOnly: true}
            - {name: gpu-driver, mountPath: /var/lib/chipless}
      volumes:
        - {name: settings, configMap: {name: chipless}}
        - {name: device-plugins, hostPath: {path: /var/lib/kubelet/device-plugins, type: Directory}}
        - {name: pod-resources, hostPath: {path: /var/lib/kubelet/pod-resources, type: Directory}}
        - {name: gpu-driver, hostPath: {path: /var/lib/chipless, type: DirectoryOrCreate}}
