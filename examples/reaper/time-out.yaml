apiVersion: chipless.test/v1
kind: Scenario
backends: [hollow]
stack:
  controllers:
    - name: reaper
      program: ./reaper
      crds: crd.yaml
      webhooks: webhook.yaml
steps:
  - apply: notebook.yaml
  - expect: {chipsInUse: 1}
  - hold: {chipsInUse: 1, for: 9m55s}
  - expect: {chipsInUse: 0, within: 10s}
