{{- if include "snug.enabled" . }}
{{- range $name, $roles := include "snug.deployments" . | fromYaml }}
{{- $admits := has "webhook" $roles }}
{{- $leads := without $roles "webhook" }}
{{- $mounted := and $admits $.Values.certificate.existingSecret }}
{{- $onHost := and $admits $.Values.hostNetwork }}
{{- $port := ($.Values.webhook).port | default 8443 | int }}
{{- $healthPort := $.Values.healthPort | default 8080 | int }}
{{- if eq $port $healthPort }}
{{- fail "webhook.port and healthPort are the same; change either" }}
{{- end }}
{{- if and $onHost (has 10250 (list $port $healthPort)) }}
{{- fail "with hostNetwork, port 10250 is the kubelet's; choose another webhook.port, such as 10260" }}
{{- end }}
{{- $queries := and $leads $.Values.prometheus.url }}
{{- if and $.Values.prometheus.provider (not $.Values.prometheus.url) }}
{{- fail "prometheus.provider needs prometheus.url" }}
{{- end }}
{{- if and $.Values.roleResources (not $.Values.splitRoles) }}
{{- fail "roleResources needs splitRoles=true; without that, set resources" }}
{{- end }}
{{- $volumes := dict }}
{{- if $mounted }}
{{- $_ := set $volumes "tls" (dict "secret" (dict "secretName" $.Values.certificate.existingSecret)) }}
{{- end }}
{{- if and $queries $.Values.prometheus.existingSecret }}
{{- $_ := set $volumes "prometheus" (dict "secret" (dict "secretName" $.Values.prometheus.existingSecret)) }}
{{- end }}
{{- if and $queries (eq (toString $.Values.prometheus.provider) "openshift") }}
{{- /* OpenShift puts this ConfigMap in every namespace. */}}
{{- $_ := set $volumes "service-ca" (dict "configMap" (dict "name" "openshift-service-ca.crt")) }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace }}
  labels:
    {{- include "snug.labels" $ | nindent 4 }}
spec:
  replicas: {{ $.Values.replicas }}
  strategy:
    {{- if $onHost }}
    # A node's port has room for one Pod, and there may be no spare node for a surge.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- else }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  selector:
    matchLabels:
      {{- include "snug.selector" $name | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "snug.selector" $name | nindent 8 }}
        {{- with omit ($.Values.podLabels | default dict) "app.kubernetes.io/name" "app.kubernetes.io/instance" }}
        {{- include "snug.textMap" . | trim | nindent 8 }}
        {{- end }}
      {{- with $.Values.podAnnotations }}
      annotations:
        {{- include "snug.textMap" . | trim | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      {{- if $onHost }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: snug
          image: {{ printf "%s:%s" $.Values.image.repository ($.Values.image.tag | default $.Chart.AppVersion | include "snug.text") | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          args:
            - serve
            - --roles={{ join "," $roles }}
            - --namespace={{ $.Release.Namespace }}
            - --knative-namespace={{ $.Values.knative.namespace }}
            - --http-listen=:{{ $healthPort }}
            {{- if $admits }}
            - --listen=:{{ $port }}
            {{- end }}
            {{- if $mounted }}
            - --cert-dir=/etc/snug/tls
            {{- else if $admits }}
            - --cert-lifetime={{ $.Values.certificate.lifetime }}
            {{- end }}
            {{- if and $leads $.Values.kubeletInsecureTLS }}
            - --kubelet-insecure-tls
            {{- end }}
            {{- if $queries }}
            {{- include "snug.prometheusFlags" $.Values.prometheus | trim | nindent 12 }}
            {{- end }}
            {{- if and (has "applier" $roles) $.Values.monitoring.workloadMetrics }}
            - --workload-metrics
            {{- end }}
            {{- if and (has "recommender" $roles) (eq (toString ($.Values.history).store) "prometheus") }}
            {{- $_ := required "history.store=prometheus needs prometheus.url" $.Values.prometheus.url }}
            - --history-store=prometheus
            {{- end }}
            {{- if and (has "recommender" $roles) $.Values.kruize.url }}
            - {{ print "--kruize-url=" $.Values.kruize.url | quote }}
            {{- end }}
            {{- range $.Values.extraArgs }}
            - {{ include "snug.text" . | quote }}
            {{- end }}
          env:
            {{- if not (regexMatch "\"name\":\"RUST_LOG\"" (toJson $.Values.extraEnv)) }}
            - {name: RUST_LOG, value: "snug={{ $.Values.logLevel }}"}
            {{- end }}
            {{- with $.Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            {{- if $admits }}
            - {name: https, containerPort: {{ $port }}}
            {{- end }}
            - {name: http, containerPort: {{ $healthPort }}}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          resources:
            {{- get ($.Values.roleResources | default dict) (first $roles) | default $.Values.resources | toYaml | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          {{- with $volumes }}
          volumeMounts:
            {{- range $volume, $_ := . }}
            - {name: {{ $volume }}, mountPath: /etc/snug/{{ $volume }}, readOnly: true}
            {{- end }}
          {{- end }}
        {{- if and $queries (include "snug.hasSidecar" $.Values.prometheus) }}
        - {{ include "snug.prometheusSidecar" $.Values | trim | indent 10 | trim }}
        {{- end }}
        {{- with $.Values.extraContainers }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with $volumes }}
      volumes:
        {{- range $volume, $source := . }}
        - name: {{ $volume }}
          {{- toYaml $source | nindent 10 }}
        {{- end }}
      {{- end }}
      affinity:
        {{- if $.Values.affinity }}
        {{- toYaml $.Values.affinity | nindent 8 }}
        {{- else }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "snug.selector" $name | nindent 20 }}
        {{- end }}
      {{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace }}
  labels:
    {{- include "snug.labels" $ | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "snug.selector" $name | nindent 6 }}
{{- end }}
{{- end }}
