# These suites ask for no accelerators, so the system host is enough.
apiVersion: chipless.test/v1
kind: Fleet
pools: []
