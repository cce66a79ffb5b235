# What kind needs to know about the offline node image. chipless adds the nodes.
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
networking:
  disableDefaultCNI: true # each node sets up its own: see node/kind/bin/pod-network
kubeadmConfigPatches:
  - |
    kind: ClusterConfiguration
    etcd: {local: {imageTag: "3.4.16"}}
  - |
    kind: InitConfiguration
    patches: {directory: /kind/patches}
  # Without CAP_SYS_RESOURCE nothing may raise a limit or lower its OOM score.
  - |
    kind: KubeletConfiguration
    cgroupRoot: /
    oomScoreAdj: 0
    featureGates: {KubeletInUserNamespace: true}
  - |
    kind: KubeProxyConfiguration
    oomScoreAdj: 0
