{{- if include "snug.enabled" . }}
{{- if or .Values.clusterDefaults .Values.settings }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: cluster-defaults
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "snug.labels" . | nindent 4 }}
data:
  cluster-defaults.yaml: |
    {{- toYaml .Values.clusterDefaults | nindent 4 }}
  settings.yaml: |
    {{- toYaml .Values.settings | nindent 4 }}
{{- end }}
{{- end }}
