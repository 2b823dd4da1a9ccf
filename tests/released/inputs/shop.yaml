apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: shop
  annotations:
    snug.dev/auto-deploy: "true"
    snug.dev/startup-boost.enabled: "true"
    snug.dev/startup-boost.cpu.multiplier: "2"
    snug.dev/containers.cpu.requests.min: 200m
    snug.dev/no-such-setting: "true"
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - name: app
          image: shop/web
          command: [java, -Xmx300m, Web]
          resources: {requests: {cpu: 500m, memory: 512Mi}, limits: {cpu: "1", memory: 1Gi}}
---
apiVersion: snug.dev/v1
kind: Recommendation
metadata: {name: web, namespace: shop}
spec:
  targetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  containers:
    - {name: app, requests: {cpu: 100m, memory: 768Mi}, heap: {xms: 256Mi, xmx: 512Mi}}
