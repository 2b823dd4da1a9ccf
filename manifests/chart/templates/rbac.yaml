{{- if include "snug.enabled" . }}
{{- range $name, $roles := include "snug.deployments" . | fromYaml }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace }}
  labels:
    {{- include "snug.labels" $ | nindent 4 }}
  {{- with ($.Values.serviceAccount).annotations }}
  annotations:
    {{- include "snug.textMap" . | trim | nindent 4 }}
  {{- end }}
{{- if and (without $roles "webhook") (eq (toString $.Values.prometheus.provider) "openshift") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}-monitoring-view
  labels:
    {{- include "snug.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-monitoring-view}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ $.Release.Namespace }}}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "snug.labels" $ | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [namespaces, nodes, limitranges, resourcequotas]
    verbs: [list, watch]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list, watch]
  - apiGroups: [autoscaling.k8s.io]
    resources: [verticalpodautoscalers]
    verbs: [list, watch]
  - apiGroups: [keda.sh]
    resources: [scaledobjects]
    verbs: [list, watch]
  - apiGroups: [argoproj.io]
    resources: [rollouts]
    verbs: [list, watch]
  - apiGroups: [serving.knative.dev]
    resources: [services]
    verbs: [list, watch]
  # Knative's namespace may not exist yet, so no Role can go there.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [config-autoscaler]
    verbs: [list, watch]
  {{- range $.Values.otherKinds }}
  - apiGroups: [{{ splitList "." . | rest | join "." | quote }}]
    resources: [{{ splitList "." . | first | quote }}]
    verbs: [list, watch]
  {{- end }}
  {{- if has "deploymentconfigs.apps.openshift.io" $.Values.otherKinds }}
  - apiGroups: [""]
    resources: [replicationcontrollers]
    verbs: [list, watch]
  {{- end }}
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets, replicasets]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [jobs, cronjobs]
    verbs: [list, watch]
  - apiGroups: [snug.dev]
    resources: [autoscalingpolicies, recommendationpolicies, recommendations, sizings]
    verbs: [list, watch]
  {{- if has "webhook" $roles }}
  # The webhook fetches the owner of a Pod that arrives before the owner's watch event.
  - apiGroups: [apps]
    resources: [statefulsets, daemonsets, replicasets]
    verbs: [get]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get]
  # The webhook keeps its CA in the caBundle.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [snug]
    verbs: [get, list, watch, update]
  {{- end }}
  {{- if without $roles "webhook" }}
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [snug.dev]
    resources: [metricprofiles]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [nodes/stats]
    verbs: [get]
  # A repeated Event is counted by patching the first.
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  {{- if not $.Values.prometheus.url }}
  - apiGroups: [metrics.k8s.io]
    resources: [pods]
    verbs: [list]
  {{- end }}
  {{- end }}
  {{- if has "recommender" $roles }}
  - apiGroups: [snug.dev]
    resources: [recommendations]
    verbs: [create, patch]
  # Setting the owner of a UsageHistory that has lost its owner takes the delete verb.
  - apiGroups: [snug.dev]
    resources: [usagehistories]
    verbs: [list, create, patch, delete]
  - apiGroups: [snug.dev]
    resources: [sizings/status]
    verbs: [patch]
  {{- end }}
  {{- if has "applier" $roles }}
  # A resize cannot carry annotations, so recording the originals takes a patch of the Pod.
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods/resize]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  {{- if has (get $.Values.settings "enablePreemptedPodGC" | toString | lower) (list "true" "enabled") }}
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
  {{- end }}
  # The applier patches workloads for rollout restarts and PatchImmediateRollout.
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets, replicasets]
    verbs: [get, patch]
  - apiGroups: [batch]
    resources: [cronjobs]
    verbs: [get, patch]
  - apiGroups: [argoproj.io]
    resources: [rollouts]
    verbs: [patch]
  # The applier moves autoscalers' targets to preserve their scale points.
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [patch]
  - apiGroups: [keda.sh]
    resources: [scaledobjects]
    verbs: [patch]
  # Only a kubelet's configuration says whether its node pins cores.
  - apiGroups: [""]
    resources: [nodes/configz]
    verbs: [get]
  # The applier checks whether a surge Pod could mount the same volumes.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [list, watch]
  - apiGroups: [snug.dev]
    resources: [sizings]
    verbs: [create, delete]
  - apiGroups: [snug.dev]
    resources: [sizings/status]
    verbs: [update]
  - apiGroups: [snug.dev]
    resources: [autoscalingpolicies/status, recommendations/status]
    verbs: [patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace }}
  labels:
    {{- include "snug.labels" $ | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-defaults, snug-off]
    verbs: [list, watch]
  {{- if and (has "webhook" $roles) (not $.Values.certificate.existingSecret) }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [snug-tls]
    verbs: [get, list, watch, update]
  # RBAC cannot limit a create to one name.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  {{- end }}
  {{- with without $roles "webhook" }}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [snug-{{ join ", snug-" . }}]
    verbs: [get, update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  {{- end }}
  {{- if has "applier" $roles }}
  # The applier probes the webhook with a dry-run Pod. RBAC cannot limit a create to dry runs.
  - apiGroups: [""]
    resources: [pods]
    verbs: [create]
  # The applier records since when new workloads have had auto-deploy.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-defaults]
    verbs: [patch]
  {{- end }}
{{- range $kind := list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name }}
  {{- if eq $kind "Role" }}
  namespace: {{ $.Release.Namespace }}
  {{- end }}
  labels:
    {{- include "snug.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ $.Release.Namespace }}}
{{- end }}
{{- end }}
{{- end }}
