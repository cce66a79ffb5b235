apiVersion: v1
kind: Namespace
metadata:
  name: chipless-system
  labels:
    pod-security.kubernetes.io/enforce: privileged # the only level that allows a hostPath volume
---
# `chipless manifests` adds the data: the fleet, the software under test and the images to swap.
apiVersion: v1
kind: ConfigMap
metadata:
  name: chipless
  namespace: chipless-system
