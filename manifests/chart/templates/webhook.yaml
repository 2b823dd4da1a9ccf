{{- if include "snug.enabled" . }}
apiVersion: v1
kind: Service
metadata:
  name: snug
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "snug.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "snug.selector" "snug" | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: snug
  labels:
    {{- include "snug.labels" . | nindent 4 }}
  # AKS would otherwise rewrite the selectors, and the next upgrade would conflict with that.
  annotations: {admissions.enforcer/disabled: "true"}
webhooks:
  - name: pods.snug.dev
    admissionReviewVersions: [v1]
    # snug writes the caBundle. Leaving it out here is what lets an upgrade keep it.
    clientConfig:
      service: {name: snug, namespace: {{ .Release.Namespace }}, path: /mutate}
    failurePolicy: Ignore
    timeoutSeconds: 3
    reinvocationPolicy: IfNeeded
    sideEffects: None
    namespaceSelector:
      matchLabels: {snug.dev/enabled: "true"}
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: [kube-node-lease, kube-public, kube-system, {{ .Release.Namespace }}]
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
  # Answers the dry-run Pod that the applier creates before it replaces a real one.
  - name: probe.snug.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: snug, namespace: {{ .Release.Namespace }}, path: /mutate}
    failurePolicy: Ignore
    timeoutSeconds: 3
    sideEffects: None
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}}
    objectSelector:
      matchLabels: {snug.dev/probe: "true"}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: snug
  labels:
    {{- include "snug.labels" . | nindent 4 }}
  # AKS would otherwise rewrite the selectors, and the next upgrade would conflict with that.
  annotations: {admissions.enforcer/disabled: "true"}
webhooks:
  - name: policies.snug.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: snug, namespace: {{ .Release.Namespace }}, path: /validate}
    failurePolicy: Ignore
    timeoutSeconds: 3
    sideEffects: None
    rules:
      - {apiGroups: [snug.dev], apiVersions: [v1], resources: [autoscalingpolicies, metricprofiles], operations: [CREATE, UPDATE], scope: Cluster}
      - {apiGroups: [snug.dev], apiVersions: [v1], resources: [recommendationpolicies], operations: [CREATE, UPDATE, DELETE], scope: Cluster}
{{- end }}
