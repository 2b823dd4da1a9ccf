{{- if include "snug.enabled" . }}
{{- $labels := merge (include "snug.labels" . | fromYaml) .Values.monitoring.labels }}
{{- if .Values.monitoring.serviceMonitor }}
---
# Selects every role's Pods, ready or not. The webhook's Service lacks the metrics port, and selects only some of them.
apiVersion: v1
kind: Service
metadata:
  name: snug-metrics
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "snug.labels" . | nindent 4 }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: snug}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: snug
  namespace: {{ .Release.Namespace }}
  labels:
    {{- toYaml $labels | nindent 4 }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: snug, app.kubernetes.io/component: metrics}
  endpoints:
    # A workload's series keep their own namespace and container, in place of those of snug's Pod.
    - {port: http, path: /metrics, honorLabels: true}
{{- end }}
{{- if .Values.monitoring.rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: snug
  namespace: {{ .Release.Namespace }}
  labels:
    {{- toYaml $labels | nindent 4 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: snug-dashboard
  namespace: {{ .Release.Namespace }}
  labels:
    {{- merge (dict "grafana_dashboard" "1") $labels | toYaml | nindent 4 }}
data:
  snug.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
{{- end }}
