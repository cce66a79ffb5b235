# Pod admission. `chipless manifests` prints this with its image filled in.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: chipless-webhook
  namespace: chipless-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: chipless-webhook
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [chipless], verbs: [get]}
  - {apiGroups: [ray.io], resources: [rayclusters], verbs: [get]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [chipless]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: chipless-webhook
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: chipless-webhook}
subjects:
  - {kind: ServiceAccount, name: chipless-webhook, namespace: chipless-system}
---
# The webhook makes a certificate each time it starts, and writes it into caBundle here.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: chipless
webhooks:
  - name: pods.chipless.test
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    timeoutSeconds: 30
    clientConfig:
      service: {name: chipless-webhook, namespace: chipless-system}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [limitranges, resourcequotas, resourcequotas/status]
    namespaceSelector:
      matchLabels: {chipless.test/admission: enabled}
---
apiVersion: v1
kind: Service
metadata:
  name: chipless-webhook
  namespace: chipless-system
spec:
  selector: {app.kubernetes.io/name: chipless-webhook}
  ports: [{port: 443, targetPort: https}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: chipless-webhook
  namespace: chipless-system
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: chipless-webhook}
  template:
    metadata:
      labels: {app.kubernetes.io/name: chipless-webhook}
      annotations: {chipless.test/settings: "SETTINGS_DIGEST"}
    spec:
      serviceAccountName: chipless-webhook
      nodeSelector: {chipless.test/host: system}
      containers:
        - name: webhook
          image: "PLUGIN_IMAGE"
          imagePullPolicy: IfNotPresent
          args: [webhook, --images=/etc/chipless/images.json, "--listen=0.0.0.0:8443"]
          ports: [{name: https, containerPort: 8443}]
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 10
          resources:
            requests: {cpu: 50m, memory: 16Mi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65534
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: settings, mountPath: /etc/chipless, readOnly: true}
      volumes:
        - {name: settings, configMap: {name: chipless}}
