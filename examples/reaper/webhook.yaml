apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: reaper
webhooks:
  - name: reservations.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: {name: reaper, namespace: system, path: /validate}
    rules:
      - {apiGroups: [example.com], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [reservations]}
