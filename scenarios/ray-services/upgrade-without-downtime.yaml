# A change to the pods makes a second cluster. The first serves until the second is ready, and goes
# after its delay.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: upgrade-without-downtime
variables: {REPLICAS: 1}
steps:
  - apply: {file: ../clusters/ray-service.yaml, variables: {RELEASE: one}}
  - expect: {kind: RayService, condition: Ready}
  - apply: {file: ../clusters/ray-service.yaml, variables: {RELEASE: two}}
  - expect: {kind: RayService, condition: UpgradeInProgress, within: 30s}
  - hold: {kind: RayService, condition: Ready, for: 20s}
  - expect: {kind: RayService, each: "!has(self.status.pendingServiceStatus.rayClusterName)"}
  - hold: {kind: RayCluster, count: 2, for: 20s}
  - expect: {kind: RayCluster, count: 1, within: 30s}
  - expect: {kind: RayService, condition: Ready, within: 0s}
  - expect: {readyPods: 1}
