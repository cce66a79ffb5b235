# kind applies this file to every new cluster, after CoreDNS is installed and before it can start.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: standard
provisioner: kubernetes.io/no-provisioner
---
# There is no upstream resolver. Other names get NXDOMAIN, because gRPC gives up on SERVFAIL.
apiVersion: v1
kind: ConfigMap
metadata:
  name: coredns
  namespace: kube-system
data:
  Corefile: |
    cluster.local {
      ready
      kubernetes
    }
    . {
      health
      log
      template ANY ANY {
        rcode NXDOMAIN
      }
    }
