apiVersion: v1
kind: Pod
metadata:
  name: notebook
spec:
  containers:
    - {name: main, image: notebook, resources: {limits: {nvidia.com/gpu: 1}}}
---
apiVersion: example.com/v1
kind: Reservation
metadata:
  name: notebook
spec: {pod: notebook, minutes: 10}
