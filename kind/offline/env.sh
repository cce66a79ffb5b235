# shellcheck shell=bash disable=SC2034
# Versions and places that the offline scripts share.

KUBERNETES=1.34.3
KIND=0.31.0
ETCD=3.4.16
COREDNS=1.8.4
KUBERAY=v1.8.0
RAY=2.61.0

NODE_IMAGE=localhost/chipless-node:offline
NETNS=chipless-offline
CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/chipless/offline
TOOLS=$CACHE/kubernetes-$KUBERNETES-kind-$KIND-etcd-$ETCD-coredns-$COREDNS
