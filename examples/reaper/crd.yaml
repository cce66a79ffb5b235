apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: reservations.example.com
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Reservation, plural: reservations}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [pod, minutes]
              properties:
                pod: {type: string}
                minutes: {type: integer}
