{{/* A cluster has one snug, so object names do not depend on the release. */}}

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

{{/* Takes the `prometheus` values. */}}
{{- define "snug.prometheusFlags" -}}
{{- range $flag, $value := dict "url" .url "cluster-label" .clusterLabel "username" .username }}
{{- with $value }}
- {{ printf "--prometheus-%s=%s" $flag . | quote }}
{{- end }}
{{- end }}
{{- range $name, $value := .headers }}
- {{ printf "--prometheus-header=%s=%v" $name $value | quote }}
{{- end }}
{{- range $flag, $key := dict "bearer-token" .tokenKey "password" .passwordKey "ca" .caKey }}
{{- with $key }}
{{- $_ := required "prometheus.existingSecret must name the Secret that has these keys" $.existingSecret }}
- {{ printf "--prometheus-%s-file=/etc/snug/prometheus/%s" $flag . | quote }}
{{- end }}
{{- end }}
{{- end -}}
