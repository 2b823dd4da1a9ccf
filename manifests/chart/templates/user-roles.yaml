{{- if include "snug.enabled" . }}
# These ClusterRoles extend the built-in view, edit and admin roles.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: snug-view
  labels:
    {{- include "snug.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [snug.dev]
    resources: [recommendations, sizings, usagehistories]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: snug-edit
  labels:
    {{- include "snug.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [snug.dev]
    resources: [recommendations]
    verbs: [create, update, patch, delete, deletecollection]
  # `snug apply` patches a Sizing. Deleting a Sizing forgets its target.
  - apiGroups: [snug.dev]
    resources: [sizings]
    verbs: [patch, delete]
{{- end }}
