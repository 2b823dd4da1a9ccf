{{/* Each of these takes the `prometheus` values. */}}

{{- define "snug.hasSidecar" -}}
{{- if and .url (has .provider (list "aws" "azure" "google")) }}true{{ end -}}
{{- end -}}

{{- define "snug.prometheusFlags" -}}
{{- $url := .url }}
{{- if include "snug.hasSidecar" . }}
{{- /* Google's sidecar adds the path itself. */}}
{{- $url = print "http://127.0.0.1:8005" (eq .provider "google" | ternary "" (urlParse .url).path) }}
{{- end }}
{{- if and .provider (or .tokenKey .passwordKey .caKey) }}
{{- fail "prometheus.provider brings its own credentials; leave out tokenKey, passwordKey and caKey" }}
{{- end }}
{{- if and .username (not .passwordKey) }}
{{- fail "prometheus.username needs prometheus.passwordKey, the key of its password in prometheus.existingSecret" }}
{{- end }}
{{- range $flag, $value := dict "url" $url "cluster-label" .clusterLabel "username" .username }}
{{- with $value }}
- {{ printf "--prometheus-%s=%s" $flag . | quote }}
{{- end }}
{{- end }}
{{- range $name, $value := .headers }}
- {{ printf "--prometheus-header=%s=%s" $name (include "snug.text" $value) | quote }}
{{- end }}
{{- range $flag, $key := dict "bearer-token" .tokenKey "password" .passwordKey "ca" .caKey }}
{{- with $key }}
{{- $_ := required "prometheus.existingSecret must name the Secret that has these keys" $.existingSecret }}
- {{ printf "--prometheus-%s-file=/etc/snug/prometheus/%s" $flag . | quote }}
{{- end }}
{{- end }}
{{- if eq (toString .provider) "openshift" }}
- --prometheus-bearer-token-file=/var/run/secrets/kubernetes.io/serviceaccount/token
- --prometheus-ca-file=/etc/snug/service-ca/service-ca.crt
{{- end }}
{{- end -}}

{{/* Gives the cloud's own proxy, which signs each query or keeps a token fresh. Takes the chart's values. */}}
{{- define "snug.prometheusSidecar" -}}
{{- $url := urlParse .prometheus.url }}
{{- $changes := .prometheus.sidecar | default dict }}
{{- $image := "" }}
{{- $env := dict }}
name: prometheus-auth
{{- if eq .prometheus.provider "aws" }}
{{- $image = "public.ecr.aws/aws-observability/aws-sigv4-proxy:1.10" }}
{{- $region := regexFind "[a-z]+(-[a-z]+)+-[0-9]+" $url.host | required "prometheus.url must name its region, as in https://aps-workspaces.REGION.amazonaws.com/workspaces/ID" }}
args: [--name=aps, --region={{ $region }}, {{ print "--host=" $url.host | quote }}, "--port=127.0.0.1:8005"]
{{- else if eq .prometheus.provider "google" }}
{{- $image = "gke.gcr.io/prometheus-engine/frontend:v0.18.2-gke.1" }}
{{- $project := regexFind "/projects/[^/]+" $url.path | trimPrefix "/projects/" | required "prometheus.url must name its project, as in https://monitoring.googleapis.com/v1/projects/ID/location/global/prometheus" }}
args: [{{ print "--query.project-id=" $project | quote }}, {{ print "--query.target-url=" .prometheus.url | quote }}, "--web.listen-address=127.0.0.1:8005"]
{{- else }}
{{- $image = "mcr.microsoft.com/azuremonitor/auth-proxy/prod/aad-auth-proxy/images/aad-auth-proxy:0.1.0-main-04-10-2024-7067ac84" }}
{{- $identity := hasKey ($changes.env | default dict) "AAD_CLIENT_ID" | ternary "userassigned" "systemassigned" }}
{{- $env = dict "AUDIENCE" "https://prometheus.monitor.azure.com/.default" "TARGET_HOST" (printf "%s://%s" $url.scheme $url.host) "LISTENING_PORT" "8005" "IDENTITY_TYPE" $identity }}
{{- end }}
image: {{ $changes.image | default $image | quote }}
env:
  {{- range $name, $value := mergeOverwrite $env ($changes.env | default dict) }}
  - {name: {{ $name | quote }}, value: {{ include "snug.text" $value | quote }}}
  {{- end }}
  {{- with .extraEnv }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
resources:
  {{- $changes.resources | default (dict "requests" (dict "cpu" "10m" "memory" "32Mi") "limits" (dict "memory" "256Mi")) | toYaml | nindent 2 }}
securityContext:
  runAsUser: 65532
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end -}}
