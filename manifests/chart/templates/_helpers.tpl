{{/* A cluster has one snug, so object names do not depend on the release. */}}

{{/* `helm upgrade --reuse-values` leaves out the values that a release did not have yet, so templates repeat the
     defaults of newer values. */}}
{{- define "snug.enabled" -}}
{{- if ne (toString .Values.enabled) "false" }}true{{ end -}}
{{- end -}}

{{/* Takes a value, and gives it as text. Helm reads numbers as floats, and would write 1234567 as 1.234567e+06. */}}
{{- define "snug.text" -}}
{{- kindIs "float64" . | ternary (toJson .) (toString .) -}}
{{- end -}}

{{/* Takes a map, and quotes its values, as labels and annotations need. */}}
{{- define "snug.textMap" -}}
{{- range $key, $value := . }}
{{ $key | quote }}: {{ include "snug.text" $value | quote }}
{{- end }}
{{- end -}}

{{/* Gives the roles of each Deployment, by its name. The webhook's Deployment keeps its name, so that
     splitting the roles is an ordinary rolling update. */}}
{{- define "snug.deployments" -}}
{{- if .Values.splitRoles -}}
snug: [webhook]
snug-applier: [applier]
snug-recommender: [recommender]
{{- else -}}
snug: [webhook, applier, recommender]
{{- end -}}
{{- end -}}

{{- define "snug.labels" -}}
app.kubernetes.io/name: snug
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end -}}

{{/* Takes a Deployment's name. */}}
{{- define "snug.selector" -}}
app.kubernetes.io/name: snug
app.kubernetes.io/instance: {{ . }}
{{- end -}}
