# The old cluster serves for as long as the new release fails or loads. A later release replaces
# the one that failed.
apiVersion: chipless.test/v1
kind: Scenario
metadata:
  name: upgrade-waits-for-health
backends: [sim, hollow]
variables: {REPLICAS: 1}
steps:
  - apply: {file: ../clusters/ray-service.yaml, variables: {RELEASE: good}}
  - expect: {kind: RayService, condition: Ready}
  - script: {applications: model, failsAfter: 10s}
  - apply: {file: ../clusters/ray-service.yaml, variables: {RELEASE: broken}}
  - expect:
      kind: RayService
      each: self.status.pendingServiceStatus.applicationStatuses.model.status == 'DEPLOY_FAILED'
  - hold: {kind: RayService, condition: Ready, for: 5m}
  - script: {applications: model, healthyAfter: 10m}
  - apply: {file: ../clusters/ray-service.yaml, variables: {RELEASE: slow}}
  - hold: {kind: RayService, condition: UpgradeInProgress, for: 10m}
  - expect: {kind: RayCluster, count: 1, within: 3m}
  - patch: {kind: RayService, name: api, merge: {spec: {suspend: true}}}
  - expect: {kind: RayService, condition: Suspended}
  - expect: {kind: Pod, count: 0}
