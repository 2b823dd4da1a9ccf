apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop, annotations: {snug.dev/schedule: often}}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: app, image: shop/web}]}
